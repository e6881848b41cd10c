"""Makes a DataLoader's batches independent of its workers."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, dataloader

import torch
from samebits._location import user_line
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.epochs import Epoch
from samebits._torch.fetching import IterableFetcher, MapFetcher, Request
from samebits._torch.positions import Positions
from samebits._torch.shares import SharesFetcher, Sharing
from samebits._torch.worker_state import (
    CopiedState,
    numbers_in,
    report_unrepeatable_seeds,
    watch_worker_info,
)

_STOCK_ITERATORS = (
    dataloader._SingleProcessDataLoaderIter,
    dataloader._MultiProcessingDataLoaderIter,
)


class _Requests:
    """Stands in for an iterator's sampler. PyTorch calls `iter` on it once or twice an epoch."""

    epoch: Epoch

    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[Request]:
        return self

    def __next__(self) -> Request:
        return next(self.epoch)


class _Overlay:
    """An object with some attributes replaced."""

    def __init__(self, base: object, **replaced: object) -> None:
        vars(self).update(replaced, _base=base)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._base, name)


class _HeldIterator(_Overlay):
    """A persistent loader keeps its iterator, so only this shows when the script has let go."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._base)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._base, name, value)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._base)

    def __len__(self) -> int:
        return len(self._base)


class _ExpectsRequests:
    """Wraps the collate function, which reaches every worker, to ask for our fetcher."""

    def __init__(self, loader: Any) -> None:
        self.collate: Callable[[Any], Any] = loader.collate_fn
        # An iterable dataset must keep its position, and learn its share.
        is_copied = loader.num_workers > 0 and not isinstance(loader.dataset, IterableDataset)
        self.numbers = numbers_in(loader.dataset) if is_copied else {}
        self.line = user_line() if is_copied else ""

    def __call__(self, samples: Any) -> Any:
        return self.collate(samples)


def patch_loaders(patches: Patches, positions: Positions) -> None:
    _patch_loader(patches, positions)
    _patch_iterator(patches, positions)
    watch_worker_info(patches)
    create_stock = dataloader._DatasetKind.create_fetcher

    def create_fetcher(
        kind: int, dataset: Any, batched: bool, collate: Any, drop_last: bool
    ) -> Any:
        if not isinstance(collate, _ExpectsRequests):
            return create_stock(kind, dataset, batched, collate, drop_last)
        sharing = collate.collate if isinstance(collate.collate, Sharing) else None

        def make_stock(of: Any) -> Any:
            return create_stock(kind, of, batched, (sharing or collate).collate, drop_last)

        own_collate = (sharing or collate).collate
        copies = CopiedState(dataset, own_collate, collate.numbers, collate.line)
        if kind != dataloader._DatasetKind.Map:
            return IterableFetcher(dataset, own_collate, make_stock, copies)
        fetcher = MapFetcher(dataset, own_collate, make_stock, copies)
        return fetcher if sharing is None else SharesFetcher(sharing, fetcher)

    patches.replace(dataloader._DatasetKind, "create_fetcher", staticmethod(create_fetcher))


def _patch_loader(patches: Patches, positions: Positions) -> None:
    construct, iterate = DataLoader.__init__, DataLoader.__iter__

    @functools.wraps(construct)
    def construct_and_note(loader: Any, *args: Any, **kwargs: Any) -> None:
        construct(loader, *args, **kwargs)
        positions.add(loader)

    @functools.wraps(iterate)
    def iterate_and_follow(loader: Any) -> Any:
        iterator = iterate(loader)
        requests = getattr(iterator, "_index_sampler", None)
        if not isinstance(requests, _Requests):
            return iterator
        held = _HeldIterator(iterator) if iterator is loader._iterator else iterator
        positions.follow(loader, held, requests.epoch)
        for _ in itertools.islice(iterator, requests.epoch.to_reread):
            pass
        return held

    patches.replace(DataLoader, "__init__", construct_and_note)
    patches.replace(DataLoader, "__iter__", iterate_and_follow)


def _patch_iterator(patches: Patches, positions: Positions) -> None:
    base = dataloader._BaseDataLoaderIter
    construct, reset, advance = base.__init__, base._reset, base.__next__

    def start_epoch(requests: _Requests, loader: Any, draw_seed: Callable[[], int]) -> None:
        _report_dependence_on_workers(loader)
        report_unrepeatable_seeds(loader)
        requests.epoch = positions.start_epoch(loader, draw_seed)

    @functools.wraps(construct)
    def construct_with_requests(iterator: Any, loader: Any) -> None:
        iterator._shutdown = True  # should we raise, its __del__ reads this; PyTorch resets it
        if type(iterator) not in _STOCK_ITERATORS:
            _report_workers(loader, "has an iterator of its own, so samples depend on num_workers")
            return construct(iterator, loader)
        requests = _Requests(loader._index_sampler)
        collate = _ExpectsRequests(loader)

        def draw_seed() -> int:
            view: Any = _Overlay(loader, _index_sampler=requests, collate_fn=collate)
            construct(iterator, view)
            return int(iterator._base_seed)

        start_epoch(requests, loader, draw_seed)

    @functools.wraps(reset)
    def reset_with_new_seed(iterator: Any, loader: Any, first_iter: bool = False) -> None:
        def draw_seed() -> int:
            reset(iterator, loader, first_iter)
            # PyTorch skips this draw for persistent workers, which would move every later one.
            return int(torch.empty((), dtype=torch.int64).random_(generator=loader.generator))

        if first_iter:
            reset(iterator, loader, first_iter)
        elif isinstance(iterator._index_sampler, _Requests):
            iterator._index_sampler.epoch.finished = True
            start_epoch(iterator._index_sampler, loader, draw_seed)
        else:
            _report_workers(loader, "has persistent workers that samebits did not start")
            reset(iterator, loader, first_iter)

    @functools.wraps(advance)
    def advance_and_count(iterator: Any) -> Any:
        if not isinstance(iterator._index_sampler, _Requests):
            return advance(iterator)
        epoch = iterator._index_sampler.epoch
        try:
            return advance(iterator)
        except StopIteration:
            epoch.finished = True
            raise
        finally:
            epoch.batches += 1  # a batch that raised is used up too

    patches.replace(base, "__init__", construct_with_requests)
    patches.replace(base, "_reset", reset_with_new_seed)
    patches.replace(base, "__next__", advance_and_count)


def _report_workers(loader: Any, reason: str) -> None:
    if loader.num_workers > 0:
        _native.report("machine", "DataLoader", reason)


def _report_dependence_on_workers(loader: Any) -> None:
    if loader.num_workers > 1 and not loader.in_order:
        reason = "gives batches in the order that they are ready (set in_order=True)"
        _native.report("unverified", "DataLoader", reason)
    if loader.num_workers > 1 and isinstance(loader.dataset, IterableDataset):
        reason = "splits an iterable dataset by worker (use one worker, or a map-style dataset)"
        _report_workers(loader, reason)
