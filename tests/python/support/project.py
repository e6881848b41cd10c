"""Runs samebits as a user does, in a folder of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
QUICK_START = str(Path(__file__).with_name("site"))


def slow(*arguments):
    """A case of a parametrised test that only `make test-slow` runs."""
    return pytest.param(*arguments, marks=pytest.mark.slow)


class Project:
    """A user's folder, and their shell."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, source):
        (self.folder / name).write_text(textwrap.dedent(source).lstrip("\n"))

    def call(self, *command, stdin="", **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("SAMEBITS_")}
        inherited.pop("PYTHONHASHSEED", None)
        paths = filter(None, [os.getenv("PYTHONPATH"), QUICK_START])
        inherited["PYTHONPATH"] = os.pathsep.join(paths)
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
