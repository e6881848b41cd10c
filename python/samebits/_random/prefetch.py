"""A multi-threaded map whose order and random numbers depend on neither threads nor timing."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from samebits._random.keys import calling_package, key_of
from samebits._random.pools import KeyedCall
from samebits._random.streams import Stream, current

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetch(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    if isinstance(threads, bool) or not isinstance(threads, int) or threads < 1:
        raise ValueError(f"prefetch: threads must be a positive integer, not {threads!r}")
    if not callable(function):
        raise TypeError(f"prefetch: {function!r} is not callable")
    key = current().derive("prefetch", calling_package())
    # The items are read ahead, so any numbers that they draw cannot be the caller's.
    reading = Stream(key_of(key, "items"))
    with reading:
        source = iter(items)
    return _results(function, source, reading, key, threads)


def _results(
    function: Callable[[Item], Result],
    source: Iterator[Item],
    reading: Stream,
    key: int,
    threads: int,
) -> Iterator[Result]:
    pool = ThreadPoolExecutor(threads, "samebits.prefetch")
    ahead: collections.deque[Future[Result]] = collections.deque()
    try:
        for index in itertools.count():
            try:
                with reading:
                    item = next(source)
            except StopIteration:
                break
            except Exception as error:  # it takes its turn, after the results before it
                ahead.append(Future())
                ahead[-1].set_exception(error)
                break
            ahead.append(pool.submit(KeyedCall(function, key_of(key, index)), item))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
