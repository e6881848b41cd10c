"""samebits check, on scripts modelled on public bug reports."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
BENCH = Path(__file__).parents[3] / "bench"


def check(project, *words):
    done = project.samebits("check", "--json", *words, OMP_NUM_THREADS="2")
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def varying(text):
    name = text.partition("=")[0]
    return ["--only", name, *(["--vary", text] if "=" in text else [])]


def blamed_text(project, cause):
    file, line = cause["line"].rsplit(":", 1)
    return (project.folder / file).read_text().splitlines()[int(line) - 1]


def lists_alike(*roots):
    def order(root):
        with tempfile.TemporaryDirectory(dir=root) as folder:
            for number in range(24):
                Path(folder, f"row{number:02}.npy").touch()
            return os.listdir(folder)

    return order(roots[0]) == order(roots[1])


STOCK_CASES = [
    ("thread_count", "threads", "kernel", "net(x)"),
    ("batch_size", "BATCH=32,1", "shape", "net(part)"),
    ("cpu_isa", "torch-isa", "kernel", "torch.randn"),
    ("unseeded_generator", "nothing", "unseeded-generator", "default_rng()"),
    ("listdir_order", "TMPDIR=/tmp,/dev/shm", "listing", "os.scandir"),
    ("worker_count", "workers", "loader", "in loader"),
    ("prefetch_thread", "READ_MS=0,30", "shared-generator", "np.random.randint"),
    ("uninitialised_memory", "MALLOC_PERTURB_=193,194", "uninitialised", "torch.Tensor(width)"),
    ("parameter_set", "PADDING=0,1", "address-order", "set(net.parameters())"),
    ("threaded_forward", "LONG=0,3", "threaded-backward", "backward()"),
]
ANYWHERE_CASES = [
    ("resume", "RESUME=0,1", "generator", "in loader"),
    ("validation_shifts_rng", "VALIDATE=0,1", "generator", "in held_out"),
]
# Strict mode would stop these before they differ.
INCURABLE_CASES = [
    ("clock_seed", "nothing", "unrepeatable-seed", "np.random.seed(seed)"),
    ("finishing_order", "LARGE=0,1", "finishing-order", "as_completed("),
]
# Each case starts PyTorch three times, so the others are in the slow suite.
QUICK = {("--stock", "thread_count"), ("--seed=0", "finishing_order")}
MODES = {
    "--stock": STOCK_CASES + ANYWHERE_CASES + INCURABLE_CASES,
    "--strict": ANYWHERE_CASES,
    "--seed=0": INCURABLE_CASES,
}


@pytest.mark.parametrize(
    ("mode", "name", "variation", "kind", "text"),
    [
        pytest.param(mode, *case, marks=[] if (mode, case[0]) in QUICK else pytest.mark.slow)
        for mode, cases in MODES.items()
        for case in cases
    ],
)
def test_the_cause_and_the_line(project, mode, name, variation, kind, text):
    if name == "listdir_order" and lists_alike("/tmp", "/dev/shm"):
        pytest.skip("both file systems list in the same order here")
    shutil.copy(CASES / f"{name}.py", project.folder)
    status, report = check(project, mode, *varying(variation), f"{name}.py")
    assert (status, report["cause"]["kind"]) == (1, kind), report["cause"]
    assert text in blamed_text(project, report["cause"]), report["cause"]


@pytest.mark.parametrize(
    ("name", "variation"),
    [
        pytest.param(name, variation, marks=[] if name == "batch_size" else pytest.mark.slow)
        for name, variation, *_ in STOCK_CASES
    ],
)
def test_samebits_cures_it(project, name, variation):
    assert check(project, "--strict", *varying(variation), CASES / f"{name}.py")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tcn", "mlp", "cnn", "lstm", "gru", "transformer"])
def test_no_workload_raises_a_false_alarm(project, name):
    source = f"""
        import sys, torch
        sys.path.append({str(BENCH)!r})
        from models import STEPS

        torch.manual_seed(0)
        step = STEPS[{name!r}]()
        while True:
            step()
    """
    project.write("train.py", source)
    target = ["--steps", "2", "train.py"]
    assert check(project, "--strict", *target)[0] == 0
    assert check(project, "--stock", "--only", "nothing", *target)[0] == 0


def test_every_variation_holds_and_a_missing_eval_is_pointed_out(project):
    source = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Dropout())
        with torch.no_grad():
            for x in torch.utils.data.DataLoader(torch.randn(4, 3), 2, shuffle=True):
                model(x)
    """
    project.write("train.py", source)
    done = project.samebits("check", "train.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("holds") == 8
    assert "Sequential.1 (Dropout) ran in training mode under no_grad at train.py:5" in done.stdout
    assert "[9/9] varying workers" in done.stderr
    assert "The same bits" in (project.folder / "samebits-check.html").read_text()


def test_hash_order_is_named_and_steps_keeps_it_short(project):
    source = """
        import torch, without_dynamo
        weight = torch.zeros(26, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=1)
        while True:
            codes = torch.tensor([ord(letter) for letter in set("abcdefghijklmnopqrstuvwxyz")])
            (weight * codes).sum().backward()
            optimizer.step()
    """
    project.write("train.py", source)
    status, report = check(project, "--stock", "--steps", "3", "--only", "hash-order", "train.py")
    assert (status, report["cause"]["kind"], report["cause"]["line"]) == (
        1,
        "hash-order",
        "train.py:5",
    )
    assert len(report["variations"][0]["runs"][0]["steps"]) == 3


LOUD_AT_EXIT = """
    import atexit, sys
    atexit.register(print, "leaked 3 types", file=sys.stderr)
    atexit.register(lambda: 1 / 0)
    raise KeyError("oops")
"""


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("raise KeyError('\\x1b[2J' + 'oops')", [], "status 1: KeyError"),
        (LOUD_AT_EXIT, [], "status 1: KeyError: 'oops' ... leaked 3 types"),
        ("print(1)", [], "never imported PyTorch"),
        ("", ["--vary", "A=1"], "NAME=a,b"),
        ("", ["--only", "weather"], "choose from nothing, threads"),
        ("", ["--html", "train.py"], "not a samebits page"),
    ],
)
def test_it_says_why_it_could_not_tell(project, source, options, words):
    project.write("train.py", source or "pass")
    status, report = check(project, *options, "train.py")
    assert status == 2
    assert words in report["error"]
