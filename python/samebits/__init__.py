"""The same bits from PyTorch on every run and every machine.

Importing this package does not import PyTorch, and changes nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False  # importing typing would slow every child process down
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from contextlib import AbstractContextManager
    from typing import Any, TypeVar

    from samebits._torch.replicas import Replicas
    from samebits._torch.status import Status

    _Item = TypeVar("_Item")
    _Result = TypeVar("_Result")
    from torch import Tensor, nn

__all__ = [
    "Replicas",
    "disable",
    "disabled",
    "enable",
    "fingerprint",
    "load_state_dict",
    "prefetch",
    "state_dict",
    "status",
    "vouch",
]
__version__ = "0.1.0"


def enable(
    seed: int = 0,
    *,
    level: str = "portable",
    strict: bool = False,
    libraries: bool = True,
    numerics: int | None = None,
) -> None:
    """Seeds `random`, NumPy and PyTorch, and routes PyTorch's ops through samebits.

    With `strict`, an op that would take the verdict below `level` raises RuntimeError instead.
    Without `libraries`, those around PyTorch are neither pinned nor given streams.
    `numerics` is the version of the results' definitions: by default the one in force, or else 1.
    A second call changes the options and seeds again, and keeps the verdict.
    """
    from samebits import _session
    from samebits._settings import Settings

    version = _session.numerics_in_force() if numerics is None else numerics
    _session.enable(Settings(seed, level, strict, libraries=libraries, numerics=version))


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
    from samebits._session import listen_to_ranks
    from samebits._torch.status import read_status

    listen_to_ranks()
    return read_status()


def vouch(op: object, level: str = "portable") -> None:
    """Declares that a third party's op keeps the verdict at `level`. The line at exit says so.

    `op` is an op of `torch.ops`, a custom op, or a name such as "library::op".
    """
    _import_torch()
    from samebits._torch import vouching

    vouching.vouch(op, level)


def fingerprint(source: nn.Module | Tensor | Mapping[str, object] | Iterable[object]) -> str:
    """Sixteen hexadecimal digits for a model's state, a tensor, or nested containers of tensors.

    They depend on order, types, shapes and values, and not on names, strides or devices.
    """
    _import_torch()
    from samebits._torch.fingerprint import fingerprint_of

    return fingerprint_of(source)


def prefetch(
    function: Callable[[_Item], _Result], items: Iterable[_Item], *, threads: int = 4
) -> Iterator[_Result]:
    """`map(function, items)` on threads, at most `2 * threads + 1` items ahead of the caller.

    Each item has a random stream of its own, so no result depends on `threads` or on timing.
    An exception is raised where its result would have come.
    """
    from samebits._random import prefetch

    return prefetch.prefetch(function, items, threads)


def state_dict() -> dict[str, Any]:
    """Every random stream and each DataLoader's position, as plain data for a checkpoint."""
    from samebits._session import loader_positions

    positions = loader_positions("state_dict")
    from samebits._torch.saved_state import save_state

    return save_state(positions)


def load_state_dict(state: Mapping[str, Any]) -> None:
    """Restores a `state_dict`. The next loop over each loader continues where it was.

    Raises ValueError for a damaged or newer state, and then changes nothing.
    """
    from samebits._session import loader_positions

    positions = loader_positions("load_state_dict")
    from samebits._torch.saved_state import load_state

    load_state(state, positions)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name != "Replicas":
            raise AttributeError(f"module 'samebits' has no attribute {name!r}")
        _import_torch()
        from samebits._torch.replicas import Replicas

        return Replicas


def _import_torch() -> None:
    """In a run, this loads samebits._torch, which therefore must not be the one to start it."""
    import torch  # noqa: F401
