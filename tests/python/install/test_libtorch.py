"""C++ programs, built against the installed package."""

from pathlib import Path

import pytest

import samebits
import torch

EXAMPLE = Path(__file__).parents[3] / "examples" / "libtorch"


def build(project, source):
    prefix = Path(samebits.__file__).parent
    for command in (
        ["cmake", "-G", "Ninja", "-S", source, "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["cmake", "--build", "build"],
    ):
        done = project.call(*command)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.usefixtures("strict")
def test_a_libtorch_program_gets_the_bits_of_python(project):
    build(project, EXAMPLE)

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
        assert project.call("build/fit", OMP_NUM_THREADS=threads).stdout == expected


@pytest.mark.slow
def test_an_op_that_a_program_defines_late_is_reported_on_its_first_call(project):
    project.write(
        "CMakeLists.txt",
        f"""
        cmake_minimum_required(VERSION 3.25)
        project(late_ops LANGUAGES CXX)
        find_package(samebits REQUIRED)
        add_executable(late_ops "{Path(__file__).with_name("late_ops.cc")}")
        target_link_libraries(late_ops PRIVATE samebits::samebits)
        """,
    )
    build(project, ".")
    names = "cpu composite inference composite_later fallthrough autograd autograd factory".split()
    done = project.call("build/late_ops")
    assert done.stdout.split() == [*(f"late::{name}" for name in names), "nothing"], done.stderr
