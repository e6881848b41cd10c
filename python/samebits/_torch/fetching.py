"""Fetches each sample in a stream of its own, in whichever process the loader chose."""

import itertools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from torch.utils.data import Subset, get_worker_info

from samebits._hazards.fetches import Fetch
from samebits._random.keys import key_of
from samebits._random.streams import SampleStream
from samebits._torch.held_generators import HeldGenerators, Keys
from samebits._torch.worker_state import CopiedState

_SAMPLE_STEP = 0x9E3779B97F4A7C15  # odd, so no two samples of an epoch share a key
MakeFetcher = Callable[[Any], Any]


class Request(NamedTuple):
    """What a loader sends in place of a batch's indices."""

    indices: Any
    epoch_key: int
    position: int  # of its first sample in the epoch
    held: Keys  # of the generators that the dataset holds


class MapFetcher:
    def __init__(
        self, dataset: Any, collate: Any, make_stock: MakeFetcher, copies: CopiedState
    ) -> None:
        self._owners = [dataset, collate]
        self._dataset = dataset
        self._stream = SampleStream(0)
        self._request = Request(None, 0, 0, [])
        self._held = HeldGenerators([], [])
        # The stock fetcher reads the samples through the two methods below.
        self._stock = make_stock(dataset if _loads_whole_batches(dataset) else weakref.proxy(self))
        self._copies = copies
        self._fetch = Fetch(is_in_worker=get_worker_info() is not None, is_of_map=True)

    def fetch(self, request: Request) -> Any:
        if request.held != self._request.held:
            self._held = HeldGenerators(self._owners, request.held)
        self._request = request
        with self._stream, self._fetch, self._held.borrowed():
            self._become_batch_stream()
            batch = self._stock.fetch(request.indices)
        self._copies.check()
        return batch

    def __getitems__(self, indices: Any) -> list[Any]:
        samples = []
        for position, index in enumerate(indices, self._request.position):
            self._stream.become((self._request.epoch_key + position * _SAMPLE_STEP) % 2**63)
            self._held.seed(position * _SAMPLE_STEP)
            samples.append(self._dataset[index])
        self._become_batch_stream()
        return samples

    def __getitem__(self, index: Any) -> Any:
        return self.__getitems__([index])[0]

    def _become_batch_stream(self) -> None:
        self._stream.become(key_of(self._request.epoch_key, "batch", self._request.position))
        self._held.seed(-1 - self._request.position * _SAMPLE_STEP)


def _loads_whole_batches(dataset: Any) -> bool:
    while getattr(type(dataset), "__getitems__", None) is Subset.__getitems__:
        dataset = dataset.dataset  # a subset only passes the question on
    return bool(getattr(dataset, "__getitems__", None))


class IterableFetcher:
    """One stream runs through the epoch, since a seeding call in `__iter__` is meant to last."""

    def __init__(
        self, dataset: Any, collate: Any, make_stock: MakeFetcher, copies: CopiedState
    ) -> None:
        self._owners = [dataset, collate]
        # `iter(dataset)` may draw numbers too, so it waits for the first request and its key.
        self._stock = make_stock(itertools.chain.from_iterable([dataset]))
        self._stream: SampleStream | None = None
        self._copies = copies
        self._fetch = Fetch(is_in_worker=get_worker_info() is not None)

    def fetch(self, request: Request) -> Any:
        is_first = self._stream is None
        worker = getattr(get_worker_info(), "id", 0)
        if self._stream is None:
            self._stream = SampleStream(key_of(request.epoch_key, "worker", worker))
            self._held = HeldGenerators(self._owners, request.held)
        with self._stream, self._fetch, self._held.borrowed(resume=True):
            if is_first:
                self._held.seed(worker * _SAMPLE_STEP)
            batch = self._stock.fetch(request.indices)
        self._copies.check()
        return batch
