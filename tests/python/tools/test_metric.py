"""What samebits seeds reads from a script's output."""

import pytest

from samebits._tools import ToolError
from samebits._tools.metric import Metric, UnreadableError

BAR = "\rEpoch 2: {0}0%|███▌  | {0}/10 [00:01<00:00, 99.10it/s, v_num=0, loss={1}]"
KERAS = (
    "\x1b[1m10/10\x1b[0m \x1b[32m━━━━\x1b[0m\x1b[37m\x1b[0m \x1b[1m0s\x1b[0m 2ms/step"
    " - accuracy: 0.9100 - loss: 0.2500 - val_accuracy: 0.8800 - val_loss: 0.3100"
)
LIGHTNING = """
┏━━━━━━━━━━━━━━━┳━━━━━━━━━━━━━━━━━━━━┓
┃  Test metric  ┃    DataLoader 0    ┃
┡━━━━━━━━━━━━━━━╇━━━━━━━━━━━━━━━━━━━━┩
│\x1b[36m   test_acc    \x1b[0m│\x1b[35m 0.9100000262260437 \x1b[0m│
│   test_loss   │        0.25        │
└───────────────┴────────────────────┘
"""
TRAINER = """
{'loss': '0.25', 'grad_norm': '1.5', 'learning_rate': '5e-05', 'epoch': '3'}
{'eval_loss': 0.31, 'eval_accuracy': 0.88, 'eval_runtime': 1.2, 'epoch': 3.0}
***** train metrics *****
  train_loss               =      0.412
  train_runtime            = 0:01:23.45
"""
SKLEARN = """
              precision    recall  f1-score   support

           0       0.90      0.93      0.92       200
           1       0.92      0.89      0.90       250

    accuracy                           0.91       450
   macro avg       0.91      0.91      0.91       450
"""
EPOCHS = """
  epoch    train loss    val loss     acc
-------  ------------  ----------  ------
      1        0.6000      0.7000  0.5000
Saved a checkpoint.
      2        0.2500      0.3100  0.9100
Took 12 s
"""
MNIST = "Test set: Average loss: 0.0263, Accuracy: 9123/10000 (91%)"


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("0.25", 0.25),
        ("-.25", -0.25),
        ("+3.", 3),
        ("0.25.", 0.25),
        ("\u22120.25", -0.25),
        ("\u2212 0.25", -0.25),
        ("-$12.5", -12.5),
        ("\u20130.25", -0.25),
        ("\uff10\uff0e\uff12\uff15", 0.25),
        ("2.5e-05", 2.5e-5),
        ("2.5E\u221205", 2.5e-5),
        ("1.e+3", 1000),
        ("2.5 \xd7 10⁻⁵", 2.5e-5),
        ("2.5*10^-5", 2.5e-5),
        ("1,234.5", 1234.5),
        ("-1,234,567", -1234567),
        ("1_234.5", 1234.5),
        ("1'234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1.234", 1.234),
        ("0,912", 0.912),
        ("91,2\xa0%", 91.2),
        ("2,5e-05", 2.5e-5),
        ("91.2%", 91.2),
        ("12.5ms", 12.5),
        ("9123/10000", 0.9123),
        ("9,123 / 10,000", 0.9123),
        ("9123 out of 10000", 0.9123),
        ("tensor(9123)/10000", 0.9123),
        ("0.91 ± 0.02", 0.91),
        ("0.91+/-0.02", 0.91),
        ("91.0% (+- 2.0%)", 91),
        ("tensor(0.25)", 0.25),
        ("tensor(-2.5000e-05, grad_fn=<NllLossBackward0>)", -2.5e-5),
        ("tensor([[0.25]], device='cuda:0', dtype=torch.float16)", 0.25),
        ("np.float64(0.25)", 0.25),
        ("array([0.25], dtype=float32)", 0.25),
        ("tf.Tensor(0.25, shape=(), dtype=float32)", 0.25),
        ("<tf.Tensor: shape=(), dtype=float32, numpy=0.25>", 0.25),
        ("Decimal('0.25')", 0.25),
        ("\x1b[1;32m0.25\x1b[0m", 0.25),
        ("\u200e-\u200b0.25", -0.25),
    ],
)
def test_each_spelling_of_a_number_gives_its_value(printed, value):
    for metric in ("loss", None, "loss: (.*)"):
        assert Metric(metric).read(f"loss: 7\nloss: {printed}\ndone\n").value == value


@pytest.mark.parametrize(
    ("output", "metric", "value"),
    [
        ("Accuracy: 0.91", "accuracy", 0.91),
        ("\ufeffaccuracy\xa0=\xa00.91\r\nbye 3\r\n", "accuracy", 0.91),
        ("测试accuracy\uff1a0.91\uff0closs\uff1a0.25", "accuracy", 0.91),
        ("测试 准确率\uff1a0.91", "准确率", 0.91),
        ("\x1b[1maccuracy\x1b[0m: 0.91", "accuracy", 0.91),
        ("accuracy......0.91", "accuracy", 0.91),
        ("accuracy - 0.91", "accuracy", 0.91),
        ("accuracy -> 0.91", "accuracy", 0.91),
        ("accuracy,0.91,450", "accuracy", 0.91),
        ("accuracy:\n  0.91", "accuracy", 0.91),
        ("Test accuracy\n-------\n0.91", "accuracy", 0.91),
        ("accuracy: 0.91", "accuracy:", 0.91),
        ("Accuracy (%): 91.2", "accuracy", 91.2),
        ("Accuracy (%): 91.2", "Accuracy (%)", 91.2),
        ("The accuracy is 0.91.", "accuracy", 0.91),
        ("an accuracy of 91% with lr=0.1", "accuracy", 91),
        ("Accuracy of the network on the 10000 test images: 54 %", "accuracy", 54),
        ("accuracy on test set 0.91", "accuracy", 0.91),
        ("Accuracy (10000 images): 0.91", "accuracy", 0.91),
        ("loss at step 1: 0.5\nloss at step 2: 0.25", "loss", 0.25),
        ("loss[1] = 0.5\nloss[2] = 0.25", "loss", 0.25),
        ("reached 91.2% test accuracy", "accuracy", 91.2),
        ("0.25 loss, 0.91 accuracy", "loss", 0.25),
        ("accuracy 0.91\nComputing accuracy (500 samples)", "accuracy", 0.91),
        ("accuracy 0.91\nPlotting accuracy...\n3 files written", "accuracy", 0.91),
        ("loss 0.2534\nsaved epoch=3-loss=0.25.ckpt", "loss", 0.2534),
        ("loss 0.25 (0.31) 12.5 it/s", "loss", 0.25),
        ("loss 0.25 12.5 it/s", "loss", 0.25),
        ("loss 0.25 / 100 steps", "loss", 0.25),
        ("loss: Parameter containing:\ntensor([0.25], requires_grad=True)", "loss", 0.25),
        ("accuracy 5-fold: 0.91", "accuracy", 0.91),
        ("loss epoch 1: 0.5\nloss epoch 2: 0.25", "loss", 0.25),
        ("mean ± sd: 0.91 ± 0.02", "mean", 0.91),
        ("loss=1,acc=2", "loss", 1),
        ("acc@1 76.1", "acc", 76.1),
        ("acc@1 76.1", None, 76.1),
        ("76.1 top-1", None, 76.1),
        ("3,0.25", None, 0.25),
        (" * Acc@1 76.1 Acc@5 92.9", "acc@1", 76.1),
        ("acc@1 76.1 acc@10 99.0", "acc@1", 76.1),
        ("mAP@0.5: 0.61 mAP@0.5:0.95: 0.42", "mAP@0.5:0.95", 0.42),
        ("mAP@0.5: 0.61 mAP@0.5:0.95: 0.42", "mAP@0.5", 0.61),
        ("Top-1: 76.1 Top-5: 92.9", "top1", 76.1),
        ("top-1 76.1", "top", 76.1),
        ("Top-1 accuracy: 76.1%", "top-1", 76.1),
        ("F1: 0.8", "f1", 0.8),
        ("F1-score: 0.8", "F1", 0.8),
        ("R² = 0.8", "r2", 0.8),
        ("R^2 = 0.8", "R^2", 0.8),
        ("loss 0.25 val_loss 0.31", "loss", 0.25),
        ("loss 0.25 val loss 0.31", "loss", 0.25),
        ("loss 0.25\nval/loss 0.31", "loss", 0.25),
        ("val/loss 0.31", "loss", 0.31),
        ("Loss/val 0.31", "loss", 0.31),
        ("Train Loss: 0.25 | Val Loss: 0.31", "val_loss", 0.31),
        ("loss 0.5 loss 0.25", "loss", 0.25),
        ("loss nan\nloss 1,234\nloss 0.25", "loss", 0.25),
        ("2026-01-02 10:11:12,345 - INFO - [rank 0] loss=0.25", "loss", 0.25),
        ('{"loss": 0.25, "step": 3}', "loss", 0.25),
        ('{\n  "loss": [\n    0.25\n  ],\n  "step": 3\n}', "loss", 0.25),
        ("[('loss', np.float32(0.25)), ('acc', 0.9)]", "loss", 0.25),
        (BAR.format(5, 0.5) + BAR.format(9, 0.25) + "\r    \r", "loss", 0.25),
        ("loss: 0.25\nloss: 100%|██| 10/10 [00:01<00:00, 9.10it/s]", "loss", 0.25),
        ("loss 0.5\b\b\b\b\b\b\b\bloss 0.25", "loss", 0.25),
        (KERAS, "accuracy", 0.91),
        (KERAS, "val_loss", 0.31),
        (LIGHTNING, "test_acc", 0.9100000262260437),
        (TRAINER, "loss", 0.25),
        (TRAINER, "eval_accuracy", 0.88),
        (TRAINER, "train_loss", 0.412),
        (SKLEARN, "accuracy", 0.91),
        (MNIST, "accuracy", 0.9123),
        (MNIST, "loss", 0.0263),
        (MNIST, r"\((\d+)%", 91),
        (EPOCHS, "acc", 0.91),
        (EPOCHS, "val loss", 0.31),
        ("epoch,loss,acc\n1,0.5,0.6\n2,0.25,0.91", "loss", 0.25),
        ("epoch;loss;acc\n1;0,5;0,6\n2;0,25;0,91", "acc", 0.91),
        ('epoch,loss,acc\n1,2.5,0.6\n2,"1,234.5",0.91', "loss", 1234.5),
        ("epoch loss acc\n1 0.5 0.6\n2 0.25 0.91", "acc", 0.91),
        ("| Model | Accuracy (%) |\n|---|---:|\n| resnet 18 | 91.2 |", "accuracy", 91.2),
        ("   loss  accuracy\n0  0.25      0.91", "accuracy", 0.91),
        ("   accuracy\n0      0.91", "accuracy", 0.91),
        ("test\nloss 0.25\ntrain\nloss 0.5", r"test\nloss (\S+)", 0.25),
        ("loss \x1b[32m0.25\x1b[0m", r"loss \x1b\[32m([\d.]+)", 0.25),
    ],
)
def test_the_number_that_belongs_to_the_name_is_read(output, metric, value):
    assert Metric(metric).read(output).value == value


@pytest.mark.parametrize(
    ("line", "metric", "cause"),
    [
        ("loss 1,234", "loss", "may be 1234 or 1.234"),
        ("loss 1,234", r"loss (\S+)", "may be 1234 or 1.234"),
        ("loss 1 234.5", "loss", "several numbers"),
        ("loss 3 0.25", "loss", "several numbers"),
        ("loss: tensor([0.25, 0.31])", "loss", "several numbers"),
        ("loss: [1,2]", "loss", "several numbers"),
        ("loss: 0.31 -> 0.25", "loss", "several numbers"),
        ("acc, loss: 0.91, 0.25", "loss", "several numbers"),
        ("train/val loss: 0.25/0.31", "loss", "several numbers"),
        ("top1/top5: 76/93", "top1", "several numbers"),
        ("│ loss │ 0.25 │ 0.31 │", "loss", "several numbers"),
        ("loss 0.25 0.31", "loss (.*)", "several numbers"),
        ("loss 0.25-0.31", "loss", "not one number"),
        ("loss 0.25-", "loss", "not one number"),
        ("done at 12:30:01", None, "not one number"),
        ("loss (0.25+0.1j)", "loss", "not one number"),
        ("loss: - 0.25", "loss", "may be a minus"),
        ("mean ± sd: 0.91 ± 0.02", "sd", "several numbers"),
        ("loss 0.2.5", "loss", "not one number"),
        ("time 0:01:23", "time", "not one number"),
        ("time 1m30s", "time", "not one number"),
        ("loss-----0.25", "loss", "may be a minus"),
        ("loss \ufffd0.25", "loss", "not UTF-8"),
        ("loss: None", "loss", "has no value"),
        ("loss: NaN", "loss", "gave nan"),
        ("loss: tensor(-inf)", "loss", "gave -inf"),
        ('{"loss": Infinity}', "loss", "gave inf"),
        ("loss 1e999", None, "gave inf"),
        ("acc@1 76.1 acc@5 92.9", "acc", '"acc@1" or "acc@5"'),
        ("train loss 0.25, val loss 0.31", "loss", '"train loss" or "val loss"'),
        ("val_accuracy 0.31", "accuracy", "the nearest is"),
        ("accuracy weight: 2.0", "accuracy", "the nearest is"),
        ("Computing accuracy for epoch: 5", "accuracy", "the nearest is"),
        ("nothing else 3", "recall", "ended with"),
        ("loss high", r"loss (\S+)", 'took "high"'),
    ],
)
def test_a_doubtful_line_is_quoted_and_no_earlier_one_is_read(line, metric, cause):
    with pytest.raises(UnreadableError) as error:
        Metric(metric).read(f"loss 9.5\n{line}\n")
    assert f'"{line}"' in str(error.value)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("output", "metric", "cause"),
    [
        (SKLEARN, "recall", "several rows"),
        ("epoch,loss,acc\n1,0.5,0.6\n2,,0.91", "loss", '"2,,0.91", where the column loss'),
        (EPOCHS, "loss", '"train loss" or "val loss"'),
        ('"loss": [\n  0.5,\n  0.25\n]', "loss", "several numbers"),
        ("Accuracy for cat: 0.5\nAccuracy for dog: 0.6", "accuracy", 'cat: 0.5" and "Accuracy'),
        ("", "loss", "printed nothing"),
    ],
)
def test_doubt_across_lines_is_explained(output, metric, cause):
    with pytest.raises(UnreadableError, match=cause):
        Metric(metric).read(output)


def test_stderr_is_read_when_stdout_lacks_the_name():
    log = "INFO:root:seed 0.25\nsamebits: portable | seed 7 (--seed)\n"
    assert Metric("seed").read("done 1", log).value == 0.25
    assert Metric(r"seed (\S+)").read("done 1", log).value == 0.25
    assert Metric("seed").read("Seed 0.5", log).value == 0.5
    with pytest.raises(UnreadableError, match="--metric NAME looks in stderr"):
        Metric(None).read("", log)


def test_a_note_names_what_else_could_be_meant():
    reading = Metric("accuracy").read("accuracy 0.5\naccuracy 0.8\nTest Accuracy 0.91")
    assert (reading.value, reading.line) == (0.8, "accuracy 0.8")
    assert '"Test Accuracy 0.91"' in reading.note
    assert 'only "2.5"' in Metric(r"loss ([\d.]+)").read("loss 2.5e-05").note
    assert not Metric("loss").read("loss 0.5\nloss 0.25 val_loss 0.3").note


def test_a_long_line_is_quoted_around_its_number():
    line = Metric("loss").read("step=1 " * 20000 + "loss=0.25 " + "step=2 " * 20000).line
    assert "loss=0.25" in line
    assert len(line) < 300


@pytest.mark.parametrize("metric", ["", " ", r"loss \S+", r"(\w+) (\S+)", "loss (["])
def test_a_metric_that_can_match_no_number_is_refused(metric):
    with pytest.raises(ToolError, match="regular expression"):
        Metric(metric)
