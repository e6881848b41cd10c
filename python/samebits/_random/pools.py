"""In a pool, the stream belongs to the task, whichever worker runs it."""

from __future__ import annotations

import _thread
import sys

from samebits._patches import Patches, wraps
from samebits._random.keys import calling_package, key_of
from samebits._random.streams import Stream, current

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

_MACHINERY = ("concurrent", "multiprocessing", "asyncio")


class _Local(_thread._local):
    # The pool, function and keys of the items that `map` has read, and is about to submit.
    mapped: tuple[object, object, list[int]] | None = None
    chunk_keys: list[int] | None = None


_local = _Local()


class KeyedCall:
    """Calls a function in the stream of a key. It can be pickled if the function can."""

    def __init__(self, function: Callable[..., Any], key: int) -> None:
        self.__wrapped__ = function
        self._key = key

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return Stream(self._key).run_once(self.__wrapped__, *args, **kwargs)


class _KeyedChunk:
    """A process executor's `map` submits its items in chunks, and each item has a key."""

    def __init__(self, function: Callable[..., Any], keys: list[int]) -> None:
        self._function = function
        self._keys = keys

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        _local.chunk_keys = self._keys
        try:
            return self._function(*args, **kwargs)
        finally:
            _local.chunk_keys = None


class _KeyedItems:
    """For a `multiprocessing` pool, which is given pairs of a key and an item."""

    def __init__(self, function: Callable[..., Any], unpacks: bool) -> None:
        self.__wrapped__ = function
        self._unpacks = unpacks

    def __call__(self, key: int, item: Any) -> Any:
        return Stream(key).run_once(self.__wrapped__, *(item if self._unpacks else [item]))

    def on_pair(self, pair: tuple[int, object]) -> Any:
        return self(*pair)


def _task_keys() -> Iterator[int]:
    """One key for each item of a call to a pool, which may split them up as it likes."""
    import itertools

    key = current().derive("task", calling_package(*_MACHINERY))
    return (key_of(key, index) for index in itertools.count())


def patch_pools(patches: Patches) -> None:
    patches.when_imported("concurrent.futures.thread", lambda: _patch_executor(patches, "thread"))
    patches.when_imported("concurrent.futures.process", lambda: _patch_executor(patches, "process"))
    patches.when_imported("concurrent.futures.process", lambda: _patch_chunks(patches))
    patches.when_imported("multiprocessing.pool", lambda: _patch_pool(patches))


def _patch_executor(patches: Patches, kind: str) -> None:
    """`map` calls `submit`, which a subclass may override, so its keys go round by the side."""
    executor = getattr(sys.modules[f"concurrent.futures.{kind}"], f"{kind.title()}PoolExecutor")
    submit, map_items = executor.submit, executor.map

    @wraps(submit)
    def submit_with_key(pool: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = fn
        if _local.mapped is not None and _local.mapped[0] is pool:
            (_, mapped, keys), _local.mapped = _local.mapped, None
            if not _is_as_mapped(fn, mapped):
                _task_keys()  # a subclass has made a task of its own, which counts too
            call = KeyedCall(fn, keys[-1]) if kind == "thread" else _KeyedChunk(fn, keys)
        elif not isinstance(fn, KeyedCall):
            call = KeyedCall(fn, next(_task_keys()))
        return submit(pool, call, *args, **kwargs)

    @wraps(map_items)
    def map_with_keys(pool: Any, fn: Any, *iterables: Any, **options: Any) -> Any:
        if iterables:
            last = _announced(pool, fn, _task_keys(), iter(iterables[-1]))
            iterables = (*iterables[:-1], last)
        outer, _local.mapped = _local.mapped, None
        try:
            return map_items(pool, fn, *iterables, **options)
        finally:
            _local.mapped = outer

    patches.replace(executor, "submit", submit_with_key)
    patches.replace(executor, "map", map_with_keys)


def _announced(pool: object, fn: object, keys: Iterator[int], items: Iterator[Any]) -> Any:
    """Reading an item may submit other tasks, which must not take the keys that are waiting."""
    while True:
        waiting, _local.mapped = _local.mapped, None
        try:
            item = next(items)
        except StopIteration:
            _local.mapped = waiting
            return
        _local.mapped = waiting or (pool, fn, [])
        _local.mapped[2].append(next(keys))
        yield item


def _is_as_mapped(submitted: Any, mapped: object) -> bool:
    is_partial = isinstance(submitted, sys.modules["functools"].partial)
    return submitted is mapped or (is_partial and any(part is mapped for part in submitted.args))


def _patch_chunks(patches: Patches) -> None:
    module = sys.modules["concurrent.futures.process"]
    process_chunk = module._process_chunk

    @wraps(process_chunk)
    def process_with_keys(fn: Any, chunk: Any) -> Any:
        keys, _local.chunk_keys = _local.chunk_keys, None
        if keys is None or len(keys) != len(chunk):
            return process_chunk(fn, chunk)
        return [KeyedCall(fn, key)(*args) for key, args in zip(keys, chunk, strict=True)]

    patches.replace(module, "_process_chunk", process_with_keys)


def _patch_pool(patches: Patches) -> None:
    pool_class = sys.modules["multiprocessing.pool"].Pool
    apply = pool_class.apply_async

    @wraps(apply)
    def apply_with_key(pool: Any, func: Any, *rest: Any, **options: Any) -> Any:
        return apply(pool, KeyedCall(func, next(_task_keys())), *rest, **options)

    def with_keys(name: str) -> Callable[..., Any]:
        method, unpacks = getattr(pool_class, name), name.startswith("star")

        @wraps(method)
        def keyed(pool: Any, func: Any, iterable: Iterable[Any], *rest: Any, **options: Any) -> Any:
            call = _KeyedItems(func, unpacks)
            pairs = zip(_task_keys(), iterable, strict=False)
            return method(pool, call if unpacks else call.on_pair, pairs, *rest, **options)

        return keyed

    patches.replace(pool_class, "apply_async", apply_with_key)
    for name in ("map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"):
        patches.replace(pool_class, name, with_keys(name))
