"""Sees one function run by several threads or processes at once, and what they fill together."""

from __future__ import annotations

import _weakref

from samebits._hazards._observer import tick
from samebits._hazards.actors import local
from samebits._hazards.analysis import lists_filled
from samebits._hazards.finishing import judge_order
from samebits._hazards.stacks import Rarely, caller, stack_from
from samebits._hazards.work import work
from samebits._location import FRAMEWORK, USER, is_standard_library, owner_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType
    from typing import Any

APPENDS = {"append", "appendleft", "extend", "insert"}
_POOLS = ("concurrent.futures._base", "concurrent.futures.thread", "multiprocessing.pool")
_REMEMBERED_FUNCTIONS = 1024

_rarely = Rarely()
# By the id of a function's code: who last started it and when, and the ids of what it was given.
_latest: dict[int, tuple[int, int, set[int]]] = {}
_filled_by_processes: dict[int, Any] = {}  # weak references to queues, by id


class _Callee:
    """What lies behind partials, bound methods and decorators."""

    def __init__(self, function: Any, arguments: Sequence[object]) -> None:
        self.owner: object = None
        self.arguments = tuple(arguments)
        for _ in range(8):
            kind = type(function)
            if (kind.__module__, kind.__name__) == ("functools", "partial"):
                function, self.arguments = function.func, function.args + self.arguments
            elif kind is type(self.is_scripts):  # a bound method
                function, self.owner = function.__func__, function.__self__
            elif kind is type(note_start) or str(kind.__module__).startswith("samebits."):
                function = getattr(function, "__wrapped__", function)
        self.function = function
        self.code: CodeType | None = function.__code__ if kind is type(note_start) else None
        self.is_append = kind is type(len) and function.__name__ in APPENDS
        if self.is_append:
            self.owner = function.__self__

    def is_scripts(self) -> bool:
        """Or a library's, other than Python's and PyTorch's."""
        file = self.code.co_filename if self.code else ""
        return bool(file) and not is_standard_library(file) and owner_of(file) != FRAMEWORK

    def names(self) -> set[str]:
        return set(self.code.co_names if self.code else ())

    def shared_with_sibling(self, values: Sequence[object]) -> set[int] | None:
        """The ids that its last start was given too, or None if that one may have ended."""
        if (actor := local.actor) is None:
            return None
        if len(_latest) == _REMEMBERED_FUNCTIONS:
            _latest.clear()
        key, given = id(self.code or self.owner), set(map(id, values))
        starter, time, earlier = _latest.get(key, (0, 0, given))
        _latest[key] = actor.number, tick(), given
        return given & earlier if starter == actor.number and actor.waited < time else None


def note_start(runner: Any, is_process: bool) -> None:
    fields = vars(runner)
    arguments = fields.get("_args")
    function = fields.get("_target") or runner.run
    callee = _Callee(function, arguments if isinstance(arguments, tuple | list) else ())
    if not is_process:
        work.is_shared_out |= _note_callee(callee, runs_often=False)
    elif callee.is_scripts() and callee.names() & {"put", "put_nowait"}:
        held = [
            *callee.arguments,
            *map(callee.function.__globals__.get, callee.names()),
            *getattr(callee.owner, "__dict__", {}).values(),
        ]
        queues = [value for value in held if type(value).__module__ == "multiprocessing.queues"]
        shared = callee.shared_with_sibling(queues) or ()
        _filled_by_processes.update({id(q): _weakref.ref(q) for q in queues if id(q) in shared})


def note_calls(function: Any, arguments: Sequence[object], runs_often: bool = False) -> None:
    """`function` is about to be called on another thread: once, or for each item of a map."""
    _note_callee(_Callee(function, arguments), runs_often)


def is_filled_by_processes(queue: object) -> bool:
    reference = _filled_by_processes.get(id(queue))
    return reference is not None and reference() is queue


def _note_callee(callee: _Callee, runs_often: bool) -> bool:
    """Returns whether it may run beside itself."""
    if not (callee.is_append or callee.is_scripts()):
        return False
    shared = callee.shared_with_sibling([callee.owner, *callee.arguments])
    if runs_often:
        shared = {id(callee.owner)}
    if shared is None:
        return False
    frame = caller(*_POOLS)
    may_append = callee.is_append or callee.names() & APPENDS
    if may_append and owner_of(frame.f_code.co_filename) == USER and _rarely.is_due(frame):
        stack = stack_from(frame)
        places = [at for at, value in enumerate(callee.arguments) if id(value) in shared]
        if names := lists_filled(stack[0], callee.code, places, id(callee.owner) in shared):
            judge_order(stack, f"the list `{names[0]}`", names=names)
    return True
