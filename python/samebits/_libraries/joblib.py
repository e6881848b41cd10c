"""joblib's tasks get a stream each, on every backend and for any `n_jobs`."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

from samebits._hazards.tasks import judge_unordered
from samebits._patches import Patches, wraps
from samebits._random.keys import calling_package, key_of
from samebits._random.pools import KeyedCall
from samebits._random.streams import Stream, current

Task = tuple[Callable[..., Any], Any, Any]


class _KeyedTasks:
    """joblib reads tasks lazily, on any thread. So the code that makes them has a stream too."""

    def __init__(self, tasks: Iterable[Task], key: int) -> None:
        self._tasks = tasks
        self._key = key

    def __iter__(self) -> Iterator[Task]:
        return self._keyed(iter(self._tasks))

    def _keyed(self, tasks: Iterator[Task]) -> Iterator[Task]:
        reading = Stream(key_of(self._key, "tasks"))
        try:
            for index in itertools.count():
                with reading:
                    task = next(tasks, None)
                if task is None:
                    return
                function, args, kwargs = task
                yield KeyedCall(function, key_of(self._key, index)), args, kwargs
        finally:
            reading.give_back()


class _SizedTasks(_KeyedTasks):
    def __len__(self) -> int:
        return len(self._tasks)  # type: ignore[arg-type]


def give_tasks_streams(patches: Patches) -> None:
    parallel = sys.modules["joblib.parallel"].Parallel
    call = parallel.__call__

    @wraps(call)
    def call_with_keys(pool: Any, iterable: Iterable[Task]) -> Any:
        if not getattr(pool, "return_ordered", True) and pool.n_jobs != 1:
            judge_unordered("joblib's generator_unordered")
        key = current().derive("task", calling_package("joblib"))
        kind = _SizedTasks if isinstance(iterable, Sized) else _KeyedTasks
        return call(pool, kind(iterable, key))

    patches.replace(parallel, "__call__", call_with_keys)
