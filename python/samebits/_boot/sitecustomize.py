"""Starts samebits in each Python process of a run. This folder leads PYTHONPATH."""

import os
import sys


class _RefuseTorch:
    """A Python without samebits may do other work for the run, but must not train unnoticed."""

    def __init__(self, cause: BaseException) -> None:
        self._cause = cause

    def find_spec(self, name: str, *_: object) -> object:
        if name != "torch":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name)
        if spec is not None:
            spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, _: object) -> None:
        sys.stderr.write(f"samebits: cannot start in {sys.executable}: {self._cause}\n")
        sys.stderr.flush()
        os._exit(2)

    exec_module = create_module


def _start() -> None:
    try:
        from samebits._session import start_inherited

        start_inherited()
        if "SAMEBITS_WATCH" in os.environ:
            from samebits._watch.process import start_watching

            start_watching()
    except Exception as cause:  # Python would only print it, and carry on without us
        sys.meta_path.insert(0, _RefuseTorch(cause))  # type: ignore[arg-type]


def _run_hidden_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


_HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _HERE]
_start()
_run_hidden_sitecustomize()
