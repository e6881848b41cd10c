"""The C++ example, built against the installed package."""

from pathlib import Path

import pytest

import samebits
import torch

EXAMPLE = Path(__file__).parents[2] / "examples" / "libtorch"


@pytest.mark.usefixtures("strict")
def test_a_libtorch_program_gets_the_bits_of_python(project):
    prefix = Path(samebits.__file__).parent
    for command in (
        ["cmake", "-G", "Ninja", "-S", EXAMPLE, "-B", ".", f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["cmake", "--build", "."],
    ):
        done = project.call(*command)
        assert done.returncode == 0, done.stdout + done.stderr

    torch.manual_seed(1)
    first = torch.randn(300, 64).div(16).requires_grad_()
    second = torch.randn(64, 1).div(8).requires_grad_()
    optimizer = torch.optim.SGD([first, second], lr=0.1)
    for _ in range(50):
        x = torch.randn(512, 300)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss((x @ first).tanh() @ second, x[:, :1]).backward()
        optimizer.step()
    expected = f"portable {samebits.fingerprint([first, second])}\n"
    for threads in ("1", "3"):
        assert project.call("./fit", OMP_NUM_THREADS=threads).stdout == expected
