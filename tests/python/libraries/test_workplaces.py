"""Notebooks, pytest, and vouching for an extension's op."""

import json
import sys

import pytest

import samebits
import torch


def test_the_kernel_is_covered_from_its_start(project):
    home = {"JUPYTER_DATA_DIR": str(project.folder), "IPYTHONDIR": str(project.folder)}
    assert project.samebits("kernel", **home).returncode == 0
    client = """
        import json
        from jupyter_client.manager import run_kernel
        cell = "import sys, samebits; print(sys.flags.hash_randomization); "
        cell += "samebits.enable(3); samebits.status()"
        seen = []
        keep = lambda message: seen.append(message["content"])
        with run_kernel(kernel_name="samebits") as kernel:
            kernel.execute_interactive(cell, output_hook=keep, timeout=120)
        print(json.dumps([[c[key] for c in seen if key in c] for key in ("text", "data")]))
    """
    project.write("client.py", client)
    done = project.call(sys.executable, "client.py", **home)
    printed, (shown,) = json.loads(done.stdout)
    assert "".join(printed) == "0\n"
    assert shown["text/plain"] == "samebits: portable | seed 3 | numerics 1"
    assert "<b>samebits: portable" in shown["text/html"]


def test_a_status_shows_a_users_text_as_text(lenient):
    exec(compile("import torch; torch.kaiser_window(5)", "/<script>.py", "exec"))
    page = samebits.status()._repr_html_()
    assert "&lt;script&gt;.py" in page and "<script>" not in page


def test_the_plugin_records_and_compares_fingerprints(project):
    tests = """
        import os, pytest, samebits, torch

        @pytest.fixture
        def model():
            return torch.nn.Linear(3, 3)

        @pytest.mark.samebits(seed=int(os.environ.get("SEED", "0")))
        def test_model(model, expect_bits):
            expect_bits(model)
            expect_bits(model(torch.rand(3)), "output")

        def test_others_are_left_alone():
            assert not samebits.status().enabled
    """
    project.write("test_model.py", tests)

    def run(*options, **variables):
        return project.call(sys.executable, "-m", "pytest", "-q", *options, **variables).stdout

    assert "run with --samebits-record" in run()
    assert "2 passed" in run("--samebits-record")
    assert "2 passed" in run(OMP_NUM_THREADS="3")
    assert "the bits of test_model/0 are" in run(SEED="1")


@pytest.mark.parametrize("level", ["portable", "machine"])
def test_vouching_lets_an_op_through_strict_mode(project, level):
    source = f"""
        import samebits, torch
        library = torch.library.Library("mine", "DEF")
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: torch.from_numpy(2 * x.numpy()), "CPU")
        try:
            torch.ops.mine.twice(torch.ones(1))
        except RuntimeError:
            samebits.vouch(torch.ops.mine.twice, "{level}")
            print(torch.ops.mine.twice(torch.ones(1)).item())
    """
    done = project.run(source, "--strict", "--level", level)
    assert done.stdout == "2.0\n"
    line = done.stderr.splitlines()[-1]
    assert line.startswith(f"samebits: {level} |")
    assert line.endswith(f"| vouched for mine::twice at {level}")


@pytest.mark.parametrize(
    ("op", "complaint"),
    [("twice", "looks like"), (torch.ops.aten.exp, "PyTorch's own"), (print, "give an op")],
)
def test_vouching_for_something_else_is_an_error(op, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        samebits.vouch(op)
