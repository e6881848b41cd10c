"""The same bits from PyTorch on every run and every machine.

Importing this package does not import PyTorch, and changes nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False  # importing typing would slow every child process down
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from contextlib import AbstractContextManager

    from samebits._torch.status import Status
    from torch import Tensor, nn

__all__ = ["disable", "disabled", "enable", "fingerprint", "status"]
__version__ = "0.1.0"


def enable(seed: int = 0, *, level: str = "portable", strict: bool = False) -> None:
    """Seeds `random`, NumPy and PyTorch, and routes PyTorch's ops through samebits.

    With `strict`, an op that would take the verdict below `level` raises RuntimeError instead.
    A second call changes the options and seeds again, and keeps the verdict.
    """
    from samebits import _session
    from samebits._settings import Settings

    _session.enable(Settings(seed, level, strict))


def disable() -> None:
    """Gives PyTorch its own kernels back, and undoes every patch."""
    from samebits import _session

    _session.disable()


def disabled() -> AbstractContextManager[None]:
    """A block in which this thread runs PyTorch's own kernels.

    Computing there lowers the verdict to "unverified", but does not raise in strict mode.
    """
    _import_torch()
    from samebits._torch._native import DisabledScope

    return DisabledScope()


def status() -> Status:
    """The options in force, the verdict so far, and what lowered it."""
    _import_torch()
    from samebits._torch.status import read_status

    return read_status()


def fingerprint(source: nn.Module | Tensor | Mapping[str, object] | Iterable[object]) -> str:
    """Sixteen hexadecimal digits for a model's state, a tensor, or nested containers of tensors.

    They depend on order, types, shapes and values, and not on names, strides or devices.
    """
    _import_torch()
    from samebits._torch.fingerprint import fingerprint_of

    return fingerprint_of(source)


def _import_torch() -> None:
    """In a run, this loads samebits._torch, which therefore must not be the one to start it."""
    import torch  # noqa: F401
