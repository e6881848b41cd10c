"""Real programs and architectures, unchanged. They need requirements-programs.txt and download
their weights."""

import re
from pathlib import Path

import pytest

import samebits
import torch

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).parents[3] / "examples" / "programs"
OLD_MACHINE = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "OMP_NUM_THREADS": "3"}


def outcome(project, name, **variables):
    done = project.samebits("run", "--strict", PROGRAMS / f"{name}.py", **variables)
    assert done.returncode == 0, done.stderr
    summary = done.stderr.splitlines()[-1]
    assert summary.startswith("samebits: portable |")
    return [*re.findall("^result: (.*)", done.stdout, re.MULTILINE), summary]


def on_two_machines(project, name, slow_isa):
    here = outcome(project, name, OMP_NUM_THREADS="1")
    assert outcome(project, name, SAMEBITS_ISA=slow_isa, **OLD_MACHINE) == here
    print(*here, sep="\n")
    return here


@pytest.fixture
def slowest_vector_isa():
    """The scalar path would take an hour on a pretrained model."""
    from samebits._torch import _native

    return _native.available_isas()[-2:][0]


def test_hugging_face_trainer(project, slowest_vector_isa):
    loss, _ = on_two_machines(project, "finetune_distilbert", slowest_vector_isa)
    assert float(loss.split()[-1]) < 0.6


def test_sampling_with_and_without_the_cache(project, slowest_vector_isa):
    _, same, _ = on_two_machines(project, "sample_distilgpt2", slowest_vector_isa)
    assert same.endswith("True")


def test_padding_and_the_cache_change_nothing_under_numerics_2(project):
    def answers(numerics):
        script = PROGRAMS / "padding_distilgpt2.py"
        done = project.samebits("run", "--strict", "--numerics", numerics, script)
        assert done.returncode == 0, done.stderr
        return re.findall("^result: .*: (.*)", done.stdout, re.MULTILINE)

    assert answers("2") == ["True"] * 3
    assert answers("1")[1:] == ["False"] * 2


def test_timm_with_augmentation_in_workers(project, slowest_vector_isa):
    assert len(on_two_machines(project, "finetune_resnet18", slowest_vector_isa)) == 7


def test_lightning(project):
    loss, _ = on_two_machines(project, "lightning_autoencoder", "scalar")
    assert float(loss.split()[-1]) < 0.5


def test_class_activation_map(project):
    places, _, _ = on_two_machines(project, "activation_map", "scalar")
    burst, hottest = map(int, re.findall(r"\d+", places))
    assert abs(burst - hottest) <= 8


def tokens():
    return torch.randint(3, 60, (2, 9))


def text():
    return {"input_ids": tokens(), "labels": tokens()}


def image():
    return {"pixel_values": torch.randn(2, 3, 32, 32), "labels": torch.tensor([0, 1])}


LAYERS = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
ENCODER = LAYERS | {"num_attention_heads": 4}
DECODER = ENCODER | {"vocab_size": 64, "num_key_value_heads": 2, "pad_token_id": 0}
BOTH = {"d_model": 32, "vocab_size": 64, "pad_token_id": 0, "decoder_start_token_id": 1} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
}
ARCHITECTURES = {
    "LlamaForCausalLM": (DECODER, text),
    "Qwen3ForCausalLM": (DECODER, text),
    "Gemma2ForCausalLM": (DECODER, text),
    "MixtralForCausalLM": (DECODER, text),
    "GPTNeoXForCausalLM": (DECODER, text),
    "MambaForCausalLM": (LAYERS | {"vocab_size": 64}, text),
    "BertForMaskedLM": (ENCODER | {"vocab_size": 64}, text),
    "DebertaV2ForMaskedLM": (ENCODER | {"vocab_size": 64, "relative_attention": True}, text),
    "T5ForConditionalGeneration": (
        {"d_model": 32, "d_ff": 48, "num_layers": 2, "vocab_size": 64, "decoder_start_token_id": 0},
        text,
    ),
    "BartForConditionalGeneration": (BOTH, text),
    "ViTForImageClassification": (ENCODER | {"image_size": 32, "patch_size": 8}, image),
    "Dinov2ForImageClassification": (ENCODER | {"image_size": 48, "patch_size": 8}, image),
    "SwinForImageClassification": (
        {
            "image_size": 32,
            "embed_dim": 12,
            "depths": [2, 1],
            "num_heads": [2, 2],
            "window_size": 4,
        },
        image,
    ),
    "ConvNextForImageClassification": ({"hidden_sizes": [8] * 4, "depths": [1] * 4}, image),
    "SegformerForSemanticSegmentation": (
        {"depths": [1] * 4},
        lambda: image() | {"labels": torch.randint(2, (2, 32, 32))},
    ),
    "WhisperForConditionalGeneration": (
        BOTH | {"max_source_positions": 20, "num_mel_bins": 8},
        lambda: {"input_features": torch.randn(2, 8, 40), "labels": tokens()},
    ),
    "Wav2Vec2ForCTC": (
        ENCODER | {"vocab_size": 64, "conv_dim": [16] * 7},
        lambda: {"input_values": torch.randn(2, 12000), "labels": tokens()},
    ),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_transformers_architecture(name, monkeypatch):
    import transformers

    options, batch = ARCHITECTURES[name]
    architecture = getattr(transformers, name)

    def train():
        samebits.enable(strict=True)
        transformers.set_seed(0)
        model = architecture(architecture.config_class(**options)).train()
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        for _ in range(2):
            loss = model(**batch()).loss
            loss.backward()
            optimizer.step()
        assert loss.isfinite()
        return samebits.fingerprint(model)

    expected = train()
    torch.set_num_threads(3)
    monkeypatch.setenv("SAMEBITS_ISA", "scalar")
    assert train() == expected


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [-1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_roi_align_agrees_with_torchvision(aligned, samples, dtype):
    from torchvision.ops import roi_align

    x = torch.randn(2, 3, 11, 14, dtype=dtype, requires_grad=True)
    boxes = [[0, 1, 2, 20, 17], [1, -6, -5, 9, 30], [1, 4, 4, 4.5, 4.2], [0, 21, 3, 40, 9.5]]
    boxes, slopes = torch.tensor(boxes, dtype=dtype), torch.randn(4, 3, 3, 4, dtype=dtype)

    def results():
        y = roi_align(x, boxes, (3, 4), 0.5, samples, aligned)
        return y, *torch.autograd.grad(y, x, slopes)

    stock = results()
    samebits.enable(strict=True)
    torch.testing.assert_close(results(), stock)
    boxes[0, 0] = 2
    with pytest.raises(IndexError, match="outside the batch of 2"):
        results()
