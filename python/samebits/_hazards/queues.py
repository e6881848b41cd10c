"""Sees queues that several threads or processes fill, or that several threads take work from."""

from __future__ import annotations

import _thread
import _weakref
import sys

from samebits._hazards._observer import tick
from samebits._hazards.actors import Actor, local
from samebits._hazards.dealing import begin_dealt_item, end_dealt_item
from samebits._hazards.finishing import judge_order
from samebits._hazards.observing import after_call, before_call
from samebits._hazards.siblings import is_filled_by_processes
from samebits._hazards.stacks import Rarely, caller, is_machinery, stack_from
from samebits._hazards.waits import not_a_wait
from samebits._hazards.work import work
from samebits._patches import Patches, wraps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_REMEMBERED_ITEMS = 1 << 12
_rarely = Rarely()


class _History:
    def __init__(self, queue: object) -> None:
        key, forget = id(queue), _histories.pop
        self._reference = _weakref.ref(queue, lambda _: forget(key, None))
        self.put_times: dict[int, int] = {}  # by the item's id
        self.last_put = (0, 0)  # actor and time
        self.is_mixed = False
        self.first_consumer = 0
        self.is_contested = False


_histories: dict[int, _History] = {}


def watch_queues(patches: Patches) -> None:
    patches.when_imported("queue", lambda: _patch_queues(patches))
    patches.when_imported("multiprocessing.queues", lambda: _patch_process_queues(patches))


def _history_of(queue: object) -> _History:
    return _histories.get(id(queue)) or _histories.setdefault(id(queue), _History(queue))


def _is_signal(item: object) -> bool:
    """Such as "I have finished", whose place among the results does not matter."""
    return item is None or type(item) is object or issubclass(type(item), type | BaseException)


def _note_put(queue: object, item: object) -> None:
    if (actor := local.actor) is None:
        return
    history, time = _history_of(queue), tick()
    if len(history.put_times) == _REMEMBERED_ITEMS:
        history.put_times.clear()
    history.put_times[id(item)] = time
    # A buffer that goes back to a pool is no result.
    if not _is_signal(item) and actor.taken != id(item) ^ id(queue):
        history.is_mixed |= history.last_put[0] != 0 and not actor.follows(*history.last_put)
        # Its consumer knows what came before the put, and that includes the put itself.
        history.last_put = actor.number, time - 1


def _note_get(queue: object, item: object) -> None:
    if (actor := local.actor) is None:
        return
    history = _history_of(queue)
    is_complete = actor.follows(*history.last_put)
    actor.waited = max(actor.waited, history.put_times.pop(id(item), 0) or tick())
    actor.taken = id(item) ^ id(queue)
    if actor.is_main() and not history.is_mixed:
        return
    frame = caller("queue")
    if is_machinery(frame):
        return
    if not actor.is_main():
        _begin_item(actor, history)
    is_sorted = isinstance(queue, sys.modules["queue"].PriorityQueue)
    if history.is_mixed and not (is_sorted and is_complete) and _rarely.is_due(frame):
        what = "a queue that several threads fill"
        judge_order(stack_from(frame), what, sample=item, is_certain=not is_sorted)


def _begin_item(actor: Actor, history: _History) -> None:
    thread = _thread.get_ident()
    history.first_consumer = history.first_consumer or thread
    history.is_contested |= history.first_consumer != thread
    work.begin_item()
    end_dealt_item(actor)
    if history.is_contested:
        work.is_shared_out = True
        begin_dealt_item(actor)


def _patch_queues(patches: Patches) -> None:
    module = sys.modules["queue"]
    put, get = not_a_wait(module.Queue.put), not_a_wait(module.Queue.get)

    @wraps(module.Queue.put)
    def put_and_note(queue: Any, item: Any, *args: Any, **kwargs: Any) -> Any:
        _note_put(queue, item)
        return put(queue, item, *args, **kwargs)

    @wraps(module.Queue.get)
    def get_and_note(queue: Any, *args: Any, **kwargs: Any) -> Any:
        item = get(queue, *args, **kwargs)
        _note_get(queue, item)
        return item

    patches.replace(module.Queue, "put", put_and_note)
    patches.replace(module.Queue, "get", get_and_note)
    patches.replace(module.Queue, "task_done", not_a_wait(module.Queue.task_done))
    for suffix in ("", "_nowait"):
        before_call(getattr(module.SimpleQueue, "put" + suffix), _note_put)
        after_call(getattr(module.SimpleQueue, "get" + suffix), _note_get)


def _patch_process_queues(patches: Patches) -> None:
    module = sys.modules["multiprocessing.queues"]

    def watched(get: Any) -> Any:
        @wraps(get)
        def get_and_judge(queue: Any, *args: Any, **kwargs: Any) -> Any:
            item = get(queue, *args, **kwargs)
            is_parent = sys.modules["multiprocessing.process"].parent_process() is None
            if is_filled_by_processes(queue) and is_parent:
                frame = caller("multiprocessing.queues")
                if not is_machinery(frame) and _rarely.is_due(frame):
                    what = "a queue that several processes fill"
                    judge_order(stack_from(frame), what, sample=item)
            return item

        return get_and_judge

    for kind in (module.Queue, module.SimpleQueue):
        patches.replace(kind, "get", watched(kind.get))
