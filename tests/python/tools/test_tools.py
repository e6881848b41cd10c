"""samebits profile, seeds and doctor."""

import json
import re

import pytest
import scipy.stats

from samebits._tools.intervals import critical_t

NOISY = """
    import random, sys
    print("step 3")
    print(f"accuracy: {random.random() + float(sys.argv[1]):.6f} loss=7 in 2 seconds")
"""


def test_profile_shows_modules_and_ops_and_that_deterministic_mode_raises(project):
    source = """
        import torch, without_dynamo
        from torch import nn
        model = nn.Sequential(nn.Conv1d(32, 64, 3, dilation=2), nn.ReLU())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        while True:
            model(torch.ones(32, 32, 500)).mean().backward()
            optimizer.step()
            torch.ones(1).put_(torch.tensor([0]), torch.ones(1))
    """
    project.write("train.py", source)
    done = project.samebits("profile", "--steps", "4", "--json", "train.py")
    report = json.loads(done.stdout)
    assert done.returncode == 0
    assert "does not have a deterministic implementation" in report["deterministic"]["failure"]
    for mode in ("stock", "samebits"):
        assert report[mode]["steps"] == 3
        assert set(report[mode]["module"]) == {
            "Sequential.0",
            "Sequential.1",
            "SGD.step()",
            "(outside modules)",
        }
        assert (
            report[mode]["module"]["Sequential.0"]
            > report[mode]["op"]["aten::convolution_backward"]
            > 0
        )


def seeds(project, *words):
    project.write("noisy.py", NOISY)
    done = project.samebits("seeds", "--json", *words)
    return done.returncode, json.loads(done.stdout)


def test_seeds_gives_values_and_students_interval(project):
    status, report = seeds(project, "-n", "4", "--metric", "accuracy", "noisy.py", "{seed}")
    (sweep,) = report["commands"]
    assert (status, sweep["values"]) == (0, [0.844422, 1.134364, 2.956034, 3.237965])
    interval = scipy.stats.ttest_1samp(sweep["values"], 0).confidence_interval()
    assert (sweep["low"], sweep["high"]) == pytest.approx(tuple(interval))
    for freedom in (1, 2, 9, 10, 200):
        assert critical_t(freedom) == pytest.approx(scipy.stats.t.ppf(0.975, freedom))


def test_seeds_compares_two_commands_seed_by_seed(project):
    metric = ["--metric", r"accuracy: (\S+)"]
    assert seeds(project, *metric, "noisy.py", "0", "--against", "noisy.py", "0")[0] == 0
    status, report = seeds(project, *metric, "noisy.py", "0", "--against", "noisy.py", "0.01")
    assert (status, report["difference"]["mean"]) == (1, pytest.approx(0.01))
    shown = project.samebits(
        "seeds", *metric, "noisy.py", "0", "--against", "noisy.py", "0.01"
    ).stdout
    assert "It is more than the seed" in shown
    assert "--|--" in shown


@pytest.mark.slow
def test_seeds_warns_when_the_script_ignores_them(project):
    source = """
        import time, torch
        torch.manual_seed(1)
        torch.optim.SGD([torch.rand(3)], lr=1).step()
        print(time.time())
    """
    project.write("fixed.py", source)
    status, report = seeds(project, "-n", "2", "fixed.py")
    assert status == 2
    assert "ignored the seed" in report["warnings"][0]
    assert seeds(project, "--metric", "loss", "noisy.py", "0")[1]["commands"][0]["ignored_seed"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--metric", "recall", "noisy.py", "0"], "printed no number for recall"),
        (["--metric", "(", "noisy.py", "0"], "not a regular expression"),
        (["--metric", "accuracy", "noisy.py", "nan"], "gave nan"),
        (["noisy.py", "$(touch x)"], "seed 0 failed"),
    ],
)
def test_seeds_says_why_it_could_not_tell(project, words, message):
    status, report = seeds(project, *words)
    assert status == 2
    assert message in report["error"]
    assert not (project.folder / "x").exists()


def test_seeds_shows_the_lines_that_it_read_as_plain_text(project):
    source = r"""
        import logging, sys
        logging.warning(f"[bold]\x1b[32mAccuracy\x1b[0m: tensor(0.{sys.argv[1]}5) \x1b[2J[/red]")
    """
    project.write("log.py", source)
    words = ["-n", "2", "--metric", "accuracy", "log.py", "{seed}"]
    lines = [f"WARNING:root:[bold]Accuracy: tensor(0.{seed}5) [/red]" for seed in range(2)]
    (sweep,) = seeds(project, *words)[1]["commands"]
    assert (sweep["values"], sweep["lines"]) == ([0.05, 0.15], lines)
    assert f"A, seed 1 printed: {lines[1]}\n" in project.samebits("seeds", *words).stdout


def test_seeds_keeps_the_finished_runs_when_one_cannot_be_read(project):
    project.write("say.py", "import sys; print('loss', sys.argv[2 + int(sys.argv[1])])")
    words = ["-n", "2", "--metric", "loss", "say.py", "{seed}", "0.125", "0.375"]
    words += ["--against", "say.py", "{seed}", "0.625", "1,234"]
    status, report = seeds(project, *words)
    assert (status, report["outcome"]) == (2, "unknown")
    assert [sweep["values"] for sweep in report["commands"]] == [[0.125, 0.375], [0.625]]
    done = project.samebits("seeds", *words)
    assert re.search(r"0 +0.125 +0.625 *\n +1 +0.375", done.stdout)
    assert 'B\'s seed 1 printed "loss 1,234", where 1,234 may be' in done.stderr


@pytest.mark.parametrize(
    ("first", "second", "status"), [("91%", "0.92", 2), ("1.2k", "950", 2), ("91%", "92", 0)]
)
def test_seeds_does_not_average_different_units(project, first, second, status):
    command = ["sh", "-c", 'shift {seed}; echo "score $1"', "sh", first, second]
    found, report = seeds(project, "-n", "2", "--metric", "score", "--", *command)
    assert found == status
    assert any(f'"score {first}"' in warning for warning in report["warnings"]) == bool(status)


def test_doctor_passes_its_self_test_on_every_instruction_set(project):
    done = project.samebits("doctor", "--json", OMP_NUM_THREADS="1")
    report = json.loads(done.stdout)
    assert done.returncode == 0
    assert {"device": "cpu (scalar)", "self_test": "passed"} in report["devices"]
    assert report["variables"]["OMP_NUM_THREADS"] == "1"


@pytest.mark.parametrize("command", ["run", "check", "diff", "profile", "seeds", "doctor"])
def test_every_command_has_help(project, command):
    done = project.samebits(command, "--help")
    assert done.returncode == 0
    assert ("--json" in done.stdout) == (command != "run")
