"""The detectors' one way into the source analysis, which is loaded on first use.

It runs inside the script's calls, so its failure must count as "unknown" and never reach them.
"""

from __future__ import annotations

import _thread
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from samebits._hazards.origins import Origin
    from samebits._hazards.stacks import Site

# Not every Exception, since the script's signal handler may raise its own in here.
_FAILURES = (
    *(RecursionError, SystemError, ImportError, StopIteration),
    *(LookupError, AttributeError, TypeError, ValueError, OverflowError),
)
# Some versions of Python cannot parse on two threads at once.
_lock = _thread.RLock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class Fate:
    """What becomes of a value. Not an enum, whose import would slow every child process down."""

    HARMLESS, UNKNOWN, TRAINS = range(3)


def _ask(module: str, function: str, unknown: object, *arguments: object) -> Any:
    with _lock:
        try:
            home = __import__(f"samebits._hazards.{module}", fromlist=[function])
            return getattr(home, function)(*arguments)
        except _FAILURES:
            return unknown


def fate_of_draw(stack: list[Site]) -> int:
    return int(_ask("fates", "follow_draw", Fate.UNKNOWN, stack))


def fate_of_order(stack: list[Site], sums_are_exact: bool, names: tuple[str, ...]) -> int:
    """Of the results that the innermost call gives, or that `names` hold after it."""
    return int(_ask("fates", "follow_order", Fate.UNKNOWN, stack, sums_are_exact, names))


def origin_of_seed(stack: list[Site], seed: object) -> Origin | None:
    """For the seeding call at the top of `stack`. `seed` is None if its value cannot be had."""
    origin: Origin | None = _ask("origins", "trace_seed", None, stack, seed)
    return origin


def lists_filled(
    start: Site, code: CodeType | None, shared_arguments: list[int], shares_self: bool
) -> tuple[str, ...]:
    """By their names at `start`. Without `code`, the function is a list's own method."""
    return tuple(_ask("collectors", "find_lists", (), start, code, shared_arguments, shares_self))
