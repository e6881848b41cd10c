"""A thread's stream derives from its parent's. In a pool, the stream belongs to the task."""

from __future__ import annotations

import sys

from samebits._patches import Patches, wraps
from samebits._random.streams import Stream, calling_package, current, key_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

_MACHINERY = ("concurrent", "multiprocessing", "asyncio")

# By the key that each was born with, for saving.
running_threads: dict[int, Stream] = {}


class KeyedCall:
    """Calls a function in the stream of its first argument. It can be pickled if that can."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, key: int, /, *args: Any, **kwargs: Any) -> Any:
        return Stream(key).run_once(self._function, *args, **kwargs)

    def on_pair(self, pair: tuple[int, object]) -> Any:
        return self(*pair)


def task_keys() -> Iterator[int]:
    """One key for each item of a call to a pool, which may split them up as it likes."""
    import itertools

    key = current().derive("task", calling_package(*_MACHINERY))
    return (key_of(key, index) for index in itertools.count())


def patch_tasks(patches: Patches) -> None:
    patches.when_imported("threading", lambda: _patch_threads(patches))
    patches.when_imported("concurrent.futures.thread", lambda: _patch_executor(patches, "thread"))
    patches.when_imported("concurrent.futures.process", lambda: _patch_executor(patches, "process"))
    patches.when_imported("multiprocessing.pool", lambda: _patch_pool(patches))


def give_keys_at_start(patches: Patches, runner_class: Any, kind: str) -> None:
    """Has each thread or process carry a key derived from the stream that starts it."""
    start = runner_class.start

    @wraps(start)
    def start_with_key(runner: Any) -> None:
        runner._samebits_key = current().derive(kind, calling_package())
        start(runner)

    patches.replace(runner_class, "start", start_with_key)


def _patch_threads(patches: Patches) -> None:
    thread_class = sys.modules["threading"].Thread
    bootstrap = thread_class._bootstrap_inner

    def bootstrap_in_stream(thread: Any) -> None:
        key = getattr(thread, "_samebits_key", None)
        if key is None:  # it was starting while we patched
            return bootstrap(thread)  # type: ignore[no-any-return]
        stream = running_threads[key] = Stream(key)
        try:
            stream.run_once(bootstrap, thread)
        finally:
            if running_threads.get(key) is stream:
                del running_threads[key]

    give_keys_at_start(patches, thread_class, "thread")
    patches.replace(thread_class, "_bootstrap_inner", bootstrap_in_stream)


def _patch_executor(patches: Patches, kind: str) -> None:
    executor = getattr(sys.modules[f"concurrent.futures.{kind}"], f"{kind.title()}PoolExecutor")
    submit, map_items = executor.submit, executor.map

    @wraps(submit)
    def submit_with_key(pool: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_keyed_already(fn):
            return submit(pool, fn, *args, **kwargs)
        return submit(pool, KeyedCall(fn), next(task_keys()), *args, **kwargs)

    @wraps(map_items)
    def map_with_keys(pool: Any, fn: Any, *iterables: Any, **options: Any) -> Any:
        keys = task_keys() if iterables else ()
        return map_items(pool, KeyedCall(fn), keys, *iterables, **options)

    patches.replace(executor, "submit", submit_with_key)
    patches.replace(executor, "map", map_with_keys)


def _is_keyed_already(function: object) -> bool:
    """`map` submits our call as it is, or inside a partial that runs a chunk of items."""
    return any(isinstance(part, KeyedCall) for part in (function, *getattr(function, "args", ())))


def _patch_pool(patches: Patches) -> None:
    pool_class = sys.modules["multiprocessing.pool"].Pool
    apply = pool_class.apply_async

    @wraps(apply)
    def apply_with_key(pool: Any, func: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        return apply(pool, KeyedCall(func), (next(task_keys()), *args), *rest, **options)

    def with_keys(name: str) -> Callable[..., Any]:
        method = getattr(pool_class, name)

        @wraps(method)
        def keyed(pool: Any, func: Any, iterable: Iterable[Any], *rest: Any, **options: Any) -> Any:
            call, pairs = KeyedCall(func), zip(task_keys(), iterable, strict=False)
            if name.startswith("star"):
                return method(pool, call, ((key, *args) for key, args in pairs), *rest, **options)
            return method(pool, call.on_pair, pairs, *rest, **options)

        return keyed

    patches.replace(pool_class, "apply_async", apply_with_key)
    for name in ("map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"):
        patches.replace(pool_class, name, with_keys(name))
