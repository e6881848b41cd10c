"""A run that Lightning, the Trainer or Accelerate resumes ends with an unbroken run's bits."""

import functools
import signal
from pathlib import Path

import pytest
from project import Project

SCRIPT = Path(__file__).with_name("resumable.py")
FRAMEWORKS = ["lightning", "trainer", "accelerate"]


def outcomes(project, *arguments):
    done = project.samebits("run", "--strict", SCRIPT, *arguments)
    assert done.returncode == 0, done.stderr
    return [line.split(" ", 2) for line in done.stdout.splitlines()], done.stderr


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    @functools.cache
    def run(framework):
        return outcomes(Project(tmp_path_factory.mktemp(framework)), framework, "whole")

    return run


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_resuming_from_any_step(whole_run, framework):
    (whole, *resumed, stateless), stderr = whole_run(framework)
    assert len(resumed) >= 5
    assert [run for run in resumed if run[:2] != [whole[0], "portable"]] == []
    assert stateless[1] == "unverified"
    assert "its checkpoint has no samebits state" in stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "framework", ["accelerate", *(pytest.param(f, marks=pytest.mark.slow) for f in FRAMEWORKS[:2])]
)
def test_resuming_after_a_kill(project, whole_run, framework):
    assert project.samebits("run", SCRIPT, framework, "killed").returncode == -signal.SIGKILL
    (continued,), _ = outcomes(project, framework, "continued")
    (whole, *_), _ = whole_run(framework)
    assert continued[:2] == whole[:2]
