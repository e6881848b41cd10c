"""Sees calls to functions that are written in C, and leaves their identity alone."""

from __future__ import annotations

from samebits._hazards._observer import observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Readings = dict[tuple[str, int], tuple[str, object, str]]


def keep_readings(function: object, readings: Readings, kind: str, depth: int) -> None:
    """Sets `readings[file, line] = kind, result, function name` for the innermost frames."""
    observe(function, 0, readings, (kind, depth))


def on_use(method: object, of: type, listener: Callable[[Any], None]) -> None:
    """Tells of an actor's first call on each object since the time last moved."""
    observe(method, 1, listener, of)


def before_call(function: object, listener: Callable[[Any, Any], None]) -> None:
    """The listener gets the object and the first argument."""
    observe(function, 2, listener, None)


def after_call(function: object, listener: Callable[[Any, Any], None]) -> None:
    """The listener gets the object and the result."""
    observe(function, 3, listener, None)
