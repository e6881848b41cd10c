"""A run that Lightning, the Trainer or Accelerate resumes ends with an unbroken run's bits."""

import signal
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("resumable.py")
FRAMEWORKS = ["lightning", "trainer", "accelerate"]


def outcomes(project, *arguments):
    done = project.samebits("run", "--strict", SCRIPT, *arguments)
    assert done.returncode == 0, done.stderr
    return [line.split(" ", 2) for line in done.stdout.splitlines()], done.stderr


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_resuming_from_any_step(project, framework):
    (whole, *resumed, stateless), stderr = outcomes(project, framework, "whole")
    assert len(resumed) >= 5
    assert [run for run in resumed if run[:2] != [whole[0], "portable"]] == []
    assert stateless[1] == "unverified"
    assert "its checkpoint has no samebits state" in stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "framework", ["accelerate", *(pytest.param(f, marks=pytest.mark.slow) for f in FRAMEWORKS[:2])]
)
def test_resuming_after_a_kill(project, framework):
    assert project.samebits("run", SCRIPT, framework, "killed").returncode == -signal.SIGKILL
    (continued,), _ = outcomes(project, framework, "continued")
    (whole, *_), _ = outcomes(project, framework, "whole")
    assert continued[:2] == whole[:2]
