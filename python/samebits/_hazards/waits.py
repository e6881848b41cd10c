"""Follows threads as they start, and as they wait for each other."""

from __future__ import annotations

import sys
import time

from samebits._hazards._observer import tick
from samebits._hazards.actors import become, become_main, local, note_wait
from samebits._hazards.observing import after_call
from samebits._hazards.siblings import note_start
from samebits._patches import Patches, wraps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def watch_waits(patches: Patches) -> None:
    become_main()
    after_call(time.sleep, _note_sleep)
    patches.when_imported("threading", lambda: _patch_threads(patches))
    patches.when_imported("multiprocessing.process", lambda: _patch_processes(patches))


def not_a_wait(stock: Callable[..., Any]) -> Callable[..., Any]:
    """For a call that takes a condition's lock, but tells the caller nothing of others' work."""

    @wraps(stock)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (actor := local.actor) is None:
            return stock(*args, **kwargs)
        waited = actor.waited
        try:
            return stock(*args, **kwargs)
        finally:
            actor.waited = waited

    return call


def _a_wait(stock: Callable[..., Any], unless: object = NotImplemented) -> Callable[..., Any]:
    """Unless it returns that."""
    inner = stock if unless is NotImplemented else not_a_wait(stock)

    @wraps(stock)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = inner(*args, **kwargs)
        if result is not unless:
            note_wait()
        return result

    return call


def _note_sleep(*_: object) -> None:
    if (actor := local.actor) is not None:
        actor.slept = tick()


def _patch_threads(patches: Patches) -> None:
    threading = sys.modules["threading"]
    thread_class = threading.Thread
    start, bootstrap = not_a_wait(thread_class.start), thread_class._bootstrap_inner

    @wraps(thread_class.start)
    def start_as_child(thread: Any) -> None:
        if (actor := local.actor) is not None:
            vars(thread)["_samebits_actor"] = actor.child()
            note_start(thread, is_process=False)
        start(thread)

    @wraps(bootstrap)
    def bootstrap_as_actor(thread: Any) -> None:
        actor = vars(thread).pop("_samebits_actor", None)
        become(actor)
        bootstrap(thread)

    patches.replace(thread_class, "start", start_as_child)
    patches.replace(thread_class, "_bootstrap_inner", bootstrap_as_actor)
    patches.replace(thread_class, "join", _a_wait(thread_class.join))
    patches.replace(thread_class, "is_alive", _a_wait(thread_class.is_alive, unless=True))
    # Futures, semaphores, barriers and `Queue.join` all wait on a condition.
    for name in ("__exit__", "wait"):
        patches.replace(threading.Condition, name, _a_wait(getattr(threading.Condition, name)))
    for name in ("wait", "is_set"):
        patches.replace(
            threading.Event, name, _a_wait(getattr(threading.Event, name), unless=False)
        )
    patches.replace(threading.Event, "set", not_a_wait(threading.Event.set))


def _patch_processes(patches: Patches) -> None:
    process_class = sys.modules["multiprocessing.process"].BaseProcess
    start = not_a_wait(process_class.start)

    @wraps(process_class.start)
    def start_and_note(process: Any) -> None:
        note_start(process, is_process=True)
        start(process)

    patches.replace(process_class, "start", start_and_note)
    patches.replace(process_class, "join", _a_wait(process_class.join))
