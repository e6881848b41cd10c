"""Loads only the parts of each batch that belong to this rank's replicas."""

from collections.abc import Callable
from typing import Any, NamedTuple

from samebits._random.keys import key_of
from samebits._torch import _native
from samebits._torch.fetching import MapFetcher, Request


class Sharing(NamedTuple):
    """Stands in for a loader's collate function, which reaches every worker."""

    collate: Callable[[Any], Any]
    batch_size: int
    replicas: int
    own: range


class Batch(NamedTuple):
    """All but `shares` is the same on every rank."""

    key: int
    order: int  # a digest of the key and the indices
    sizes: list[int]  # of every replica's share
    shares: list[Any]  # of this rank's replicas, up to the first that has none


class SharesFetcher:
    def __init__(self, sharing: Sharing, fetcher: MapFetcher) -> None:
        self._sharing = sharing
        self._fetcher = fetcher

    def fetch(self, request: Request) -> Batch:
        indices = list(request.indices)
        sizes = _native.share_sizes(len(indices), self._sharing.batch_size, self._sharing.replicas)
        shares = []
        start = sum(sizes[: self._sharing.own.start])
        for size in filter(None, (sizes[replica] for replica in self._sharing.own)):
            share = request._replace(
                indices=indices[start : start + size], position=request.position + start
            )
            shares.append(self._fetcher.fetch(share))
            start += size
        key = key_of(request.epoch_key, "replicas", request.position)
        return Batch(key, key_of(key, *indices), sizes, shares)
