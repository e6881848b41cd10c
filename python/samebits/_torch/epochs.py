"""One pass over a loader: its keys, its indices, and how to replay its start."""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator, Sized
from typing import Any

from torch.utils.data import BatchSampler, Dataset, IterableDataset, RandomSampler

import torch
import torch.distributed as dist
from samebits._hazards.fetches import Fetch
from samebits._location import user_line
from samebits._random.keys import key_of
from samebits._random.streams import Stream, current
from samebits._torch import _native, held_generators
from samebits._torch.fetching import Request
from samebits._torch.shares import Sharing
from samebits._torch.stream_states import (
    State,
    restore_generators,
    save_generators,
    save_stream,
    stream_from,
)
from samebits._torch.worker_state import generators_in, states_of


def generators_of(loader: Any) -> list[torch.Generator]:
    """Those that the script gave to the loader or its sampler."""
    owners = [loader, loader.sampler]
    wrapper = loader.batch_sampler
    while wrapper is not None and len(owners) < 8:  # a framework may shard or skip its batches
        owners.append(getattr(wrapper, "sampler", None))
        wrapper = getattr(wrapper, "batch_sampler", None)
    found = (getattr(owner, "generator", None) for owner in owners)
    own = {id(g): g for g in found if isinstance(g, torch.Generator)}
    own.pop(id(torch.default_generator), None)
    return list(own.values())


def holders_of(loader: Any) -> list[object]:
    """What may hold generators that fetching draws from."""
    collate = loader.collate_fn
    return [loader.dataset, collate.collate if isinstance(collate, Sharing) else collate]


class Epoch:
    def __init__(self, loader: Any, draw_seed: Callable[[], int], saved: State | None) -> None:
        """Starts on the caller's stream as PyTorch does, or else replays the saved start aside."""
        self._batched = loader._auto_collation
        self._position = 0
        self.finished = False
        self.batches = 0  # that the script has received
        self.to_reread = 0  # an iterable dataset cannot skip
        self._fetch = Fetch()
        # Workers read ahead, and would move these further than a single process does.
        samplers = [loader.sampler, loader.batch_sampler] if loader.num_workers > 0 else []
        self._samplers_generators = (
            [] if _must_shuffle_at_once(loader) else _own_generators(samplers)
        )
        self.has_drawn_ahead = False
        generators = generators_of(loader)
        with contextlib.ExitStack() as replaying, self._fetch:
            if saved is None:
                self._start = {"stream": save_stream(current()), "own": save_generators(generators)}
            else:
                self._start = saved["start"]
                replaying.callback(restore_generators, generators, save_generators(generators))
                restore_generators(generators, self._start["own"])
                replaying.enter_context(stream_from(self._start["stream"]))
            seed = draw_seed()
            self._rest = iter(loader._index_sampler)
            # Workers would read ahead now and a single process later, so always do it now.
            head = list(itertools.islice(self._rest, None if _must_shuffle_at_once(loader) else 1))
        self._rest = itertools.chain(head, self._rest)
        self._order = key_of(json.dumps(head[:1], default=_as_plain_data, skipkeys=True))
        rank = "0" if isinstance(loader.collate_fn, Sharing) else _rank()
        self._sample_key = key_of("epoch", seed, rank)
        self._held = _held_keys(loader, rank, saved)
        # Ranks may rely on shuffling alike, and then sharding.
        self._sampler_stream = Stream(key_of("sampler", seed))
        if saved is not None:
            self._skip(loader, saved)

    def __iter__(self) -> Iterator[Request]:
        return self

    def __next__(self) -> Request:
        before = states_of(self._samplers_generators)
        with self._sampler_stream, self._fetch:
            indices = next(self._rest)
            if self._batched and not isinstance(indices, Sized):
                indices = list(indices)
        if states_of(self._samplers_generators) != before:
            self.has_drawn_ahead, self._samplers_generators = True, []
        request = Request(indices, self._sample_key, self._position, self._held)
        self._position += len(indices) if self._batched else 1
        return request

    def save(self) -> State:
        held = [key for _, key in self._held]
        return {"start": self._start, "order": self._order, "batches": self.batches, "held": held}

    def pass_over(self, batches: int) -> None:
        self.batches += sum(1 for _ in itertools.islice(self, batches))

    def _skip(self, loader: Any, saved: State) -> None:
        if saved["order"] != self._order and saved.get("is_frameworks"):
            reason = "resumed with another order than an uninterrupted run (restore its sampler)"
            _native.lower_verdict("DataLoader", reason, "unverified", user_line())
        elif saved["order"] != self._order:
            raise RuntimeError(
                "samebits: cannot resume this loader, since its sampler gives another order than "
                "before. Restore the sampler first: call set_epoch, or load its own generator."
            )
        if isinstance(loader.dataset, IterableDataset):
            self.to_reread = saved["batches"]
        else:
            self.pass_over(saved["batches"])


def _held_keys(loader: Any, rank: str, saved: State | None) -> held_generators.Keys:
    if not Stream.follows_libraries:
        return []
    holders = holders_of(loader)
    keys = held_generators.start_epoch(holders, rank) if saved is None else saved.get("held", [])
    paths = (path for path, _ in held_generators.find_generators(holders)) if keys else ()
    return list(zip(paths, keys, strict=False))


def _own_generators(samplers: list[Any]) -> list[Any]:
    """Not those of a dataset that they refer to."""
    fields = (field for s in samplers for field in getattr(s, "__dict__", {}).values())
    return generators_in([field for field in fields if not isinstance(field, Dataset)])


def _must_shuffle_at_once(loader: Any) -> bool:
    """RandomSampler draws again as it ends. Workers get there early, even if the script breaks."""
    sampler = loader._index_sampler
    sampler = sampler.sampler if type(sampler) is BatchSampler else sampler
    if type(sampler) is not RandomSampler or sampler.generator is None:
        return False
    return len(sampler) <= max(len(sampler.data_source), 2**20)


def _as_plain_data(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__


def _rank() -> str:
    if dist.is_available() and dist.is_initialized():
        return str(dist.get_rank())
    return os.environ.get("RANK", "0")
