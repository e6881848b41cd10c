"""Fetches each sample in a stream of its own, in whichever process the loader chose."""

import itertools
import random
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch.utils.data import Subset, get_worker_info

import torch
from samebits._random.generators import is_follower
from samebits._random.streams import Stream, key_of
from samebits._torch import _native
from samebits._torch.generators import read_state

_SAMPLE_STEP = 0x9E3779B97F4A7C15  # odd, so no two samples of an epoch share a key
MakeFetcher = Callable[[Any], Any]


class Request(NamedTuple):
    """What a loader sends in place of a batch's indices."""

    indices: Any
    epoch_key: int
    position: int  # of its first sample in the epoch


class MapFetcher:
    def __init__(self, dataset: Any, make_stock: MakeFetcher) -> None:
        self._dataset = dataset
        self._stream = Stream(0)
        self._request = Request(None, 0, 0)
        # The stock fetcher reads the samples through the two methods below.
        self._stock = make_stock(dataset if _loads_whole_batches(dataset) else weakref.proxy(self))
        self._copies = _CopiedGenerators([dataset, self._stock.collate_fn])

    def fetch(self, request: Request) -> Any:
        self._request = request
        with self._stream:
            self._become_batch_stream()
            batch = self._stock.fetch(request.indices)
        self._copies.check()
        return batch

    def __getitems__(self, indices: Any) -> list[Any]:
        samples = []
        for position, index in enumerate(indices, self._request.position):
            self._stream.become((self._request.epoch_key + position * _SAMPLE_STEP) % 2**63)
            samples.append(self._dataset[index])
        self._become_batch_stream()
        return samples

    def __getitem__(self, index: Any) -> Any:
        return self.__getitems__([index])[0]

    def _become_batch_stream(self) -> None:
        self._stream.become(key_of(self._request.epoch_key, "batch", self._request.position))


def _loads_whole_batches(dataset: Any) -> bool:
    while getattr(type(dataset), "__getitems__", None) is Subset.__getitems__:
        dataset = dataset.dataset  # a subset only passes the question on
    return bool(getattr(dataset, "__getitems__", None))


class IterableFetcher:
    """One stream runs through the epoch, since a seeding call in `__iter__` is meant to last."""

    def __init__(self, dataset: Any, make_stock: MakeFetcher) -> None:
        # `iter(dataset)` may draw numbers too, so it waits for the first request and its key.
        self._stock = make_stock(itertools.chain.from_iterable([dataset]))
        self._stream: Stream | None = None
        self._copies = _CopiedGenerators([dataset, self._stock.collate_fn])

    def fetch(self, request: Request) -> Any:
        if self._stream is None:
            worker = get_worker_info()
            self._stream = Stream(key_of(request.epoch_key, "worker", worker.id if worker else 0))
        with self._stream:
            batch = self._stock.fetch(request.indices)
        self._copies.check()
        return batch


class _CopiedGenerators:
    """Notices a worker drawing from its own copy of a generator object."""

    def __init__(self, owners: list[object]) -> None:
        self._generators = list(_generators_in(owners, 6, set())) if get_worker_info() else []
        self._states = [_state_of(generator) for generator in self._generators]
        self._batches = 0

    def check(self) -> None:
        self._batches += 1
        if self._batches.bit_count() > 1:  # reading states is slow, so ever more rarely
            return
        if any(_state_of(g) != old for g, old in zip(self._generators, self._states, strict=True)):
            _native.report(
                "machine",
                "DataLoader",
                "gave each worker a copy of the dataset's own generator, so samples depend on "
                "num_workers (make the generator inside __getitem__)",
            )


def _generators_in(value: object, depth: int, seen: set[int]) -> Iterator[Any]:
    numpy = sys.modules.get("numpy.random")
    kinds = (
        random.Random,
        torch.Generator,
        *((numpy.RandomState, numpy.Generator) if numpy else ()),
    )
    if isinstance(value, kinds):
        shared = is_follower(value) or value is torch.default_generator
        if not shared and not isinstance(value, random.SystemRandom):
            yield value
    elif depth > 0 and id(value) not in seen and not isinstance(value, type(sys) | type):
        seen.add(id(value))
        if not isinstance(value, list | tuple | dict):
            value = getattr(value, "__dict__", ())
        parts: Any = value.values() if isinstance(value, dict) else value
        for part in itertools.islice(parts, 64):  # a long list is data
            yield from _generators_in(part, depth - 1, seen)


def _state_of(generator: Any) -> object:
    if isinstance(generator, torch.Generator):
        return read_state(generator)
    if isinstance(generator, random.Random):
        return generator.getstate()
    state = generator._bit_generator.state["state"]
    return [part.tolist() if hasattr(part, "tolist") else part for part in state.values()]
