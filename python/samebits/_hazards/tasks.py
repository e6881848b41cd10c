"""Makes an actor of each task of a thread pool, and sees who takes results as they finish."""

from __future__ import annotations

import itertools
import sys

from samebits._hazards.actors import Actor, become, local
from samebits._hazards.finishing import judge_order
from samebits._hazards.siblings import note_calls
from samebits._hazards.stacks import Rarely, caller, is_machinery, stack_from
from samebits._hazards.waits import not_a_wait
from samebits._hazards.work import work
from samebits._patches import Patches, wraps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    from samebits._hazards.stacks import Site

_rarely = Rarely()


class _Task:
    def __init__(self, function: Callable[..., Any], origin: Actor, workers: int) -> None:
        self.__wrapped__ = function
        self._origin = origin
        self._is_parallel = workers > 1

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        worker = local.actor
        if not self._is_parallel:
            if worker is not None:
                worker.catch_up_with(self._origin)
            return self.__wrapped__(*args, **kwargs)
        become(self._origin.twin())
        work.is_shared_out = True
        work.begin_item()
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            work.end_item()
            become(worker)


def watch_tasks(patches: Patches) -> None:
    patches.when_imported("concurrent.futures._base", lambda: _patch_futures(patches))
    patches.when_imported("concurrent.futures.thread", lambda: _patch_executor(patches))
    patches.when_imported("multiprocessing.pool", lambda: _patch_pools(patches))
    patches.when_imported("asyncio.tasks", lambda: _patch_asyncio(patches))


def _as_task(function: Any, workers: int, arguments: Sequence[object], is_map: bool) -> Any:
    if (actor := local.actor) is None:
        return function
    if workers > 1:
        note_calls(function, arguments, runs_often=is_map)
    return _Task(function, actor.child(), workers)


def _callers_stack() -> list[Site]:
    """Empty where it need not be looked at."""
    frame = caller()
    return stack_from(frame) if not is_machinery(frame) and _rarely.is_due(frame) else []


def judge_unordered(what: str) -> None:
    """For a call of the script's that gives results in the order that they finish."""
    if stack := _callers_stack():
        judge_order(stack, what)


def _patch_executor(patches: Patches) -> None:
    executor = sys.modules["concurrent.futures.thread"].ThreadPoolExecutor
    submit = not_a_wait(executor.submit)

    @wraps(executor.submit)
    def submit_as_task(pool: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, _as_task(fn, pool._max_workers, args, False), *args, **kwargs)

    patches.replace(executor, "submit", submit_as_task)


def _patch_futures(patches: Patches) -> None:
    module = sys.modules["concurrent.futures._base"]
    as_completed, wait, add_callback = (
        module.as_completed,
        module.wait,
        module.Future.add_done_callback,
    )

    def judged(futures: Iterator[Any], stack: list[Site]) -> Iterator[Any]:
        # No variable holds a future, so that the script can free each result as it goes.
        yield from itertools.islice(futures, 1)
        yield from map(judge, itertools.islice(futures, 1), [stack])
        yield from futures

    def judge(future: Any, stack: list[Site]) -> Any:
        judge_order(stack, "as_completed", sample=getattr(future, "_result", None))
        return future

    @wraps(as_completed)
    def as_completed_and_judge(*args: Any, **kwargs: Any) -> Any:
        futures, stack = as_completed(*args, **kwargs), _callers_stack()
        return judged(futures, stack) if stack else futures

    @wraps(wait)
    def wait_and_judge(*args: Any, **kwargs: Any) -> Any:
        sets = wait(*args, **kwargs)
        if sum(map(len, sets)) > 1 and (stack := _callers_stack()):
            sample = getattr(next(iter(sets.done), None), "_result", None)
            judge_order(stack, "concurrent.futures.wait", sample=sample)
        return sets

    @wraps(add_callback)
    def add_callback_and_note(future: Any, fn: Any) -> None:
        note_calls(fn, ())
        not_a_wait(add_callback)(future, fn)

    patches.rebind([(as_completed, as_completed_and_judge), (wait, wait_and_judge)], [module])
    patches.replace(module.Future, "add_done_callback", add_callback_and_note)


def _patch_pools(patches: Patches) -> None:
    module = sys.modules["multiprocessing.pool"]

    def watched(name: str) -> Callable[..., Any]:
        method = getattr(module.Pool, name)

        @wraps(method)
        def call(pool: Any, func: Any, *rest: Any, **options: Any) -> Any:
            if pool._processes > 1 and name == "apply_async":
                note_calls(options.get("callback"), ())
            if isinstance(pool, module.ThreadPool):
                func = _as_task(func, pool._processes, (), is_map=name != "apply_async")
            if pool._processes > 1 and name == "imap_unordered" and (stack := _callers_stack()):
                judge_order(stack, "imap_unordered")
            return method(pool, func, *rest, **options)

        return call

    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        patches.replace(module.Pool, name, watched(name))


def _patch_asyncio(patches: Patches) -> None:
    module = sys.modules["asyncio.tasks"]
    as_completed = module.as_completed

    @wraps(as_completed)
    def as_completed_and_judge(*args: Any, **kwargs: Any) -> Any:
        judge_unordered("asyncio.as_completed")
        return as_completed(*args, **kwargs)

    patches.rebind([(as_completed, as_completed_and_judge)], [module])
