import gc
import os
import subprocess
import sys
import textwrap

import pytest

import samebits
import torch


def pytest_collection_finish():
    # Each `enable` searches the heap, and the libraries that tests import make it huge.
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _leave_stock_pytorch():
    threads = torch.get_num_threads()
    yield
    samebits.disable()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def strict():
    samebits.enable(strict=True)


@pytest.fixture
def lenient():
    samebits.enable()


@pytest.fixture
def only_with_samebits():
    """Checks that a property fails on stock PyTorch, and then that it holds on samebits."""

    def check(holds):
        assert not holds()
        samebits.enable(strict=True)
        assert holds()

    return check


class Project:
    """A user's folder, and their shell."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, source):
        (self.folder / name).write_text(textwrap.dedent(source).lstrip("\n"))

    def call(self, *command, stdin="", **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("SAMEBITS_")}
        inherited.pop("PYTHONHASHSEED", None)
        return subprocess.run(
            command,
            cwd=self.folder,
            env=inherited | variables,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=1500,
        )

    def samebits(self, *words, **variables):
        return self.call(sys.executable, "-m", "samebits", *words, **variables)

    def run(self, source, *options, **variables):
        """Runs `source` as train.py under samebits, and expects it to succeed."""
        self.write("train.py", source)
        done = self.samebits("run", *options, "train.py", **variables)
        assert done.returncode == 0, done.stderr
        return done


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
