"""Generators that a dataset or a transform holds are seeded for each sample, in any worker.

A generator's key comes from its own state in the main process, and from the number of epochs that
have started with that state. Fetching leaves its state as it was, as workers' copies would.
"""

import _random
import collections
import contextlib
import itertools
import random
import sys
from collections.abc import Iterator
from typing import Any

import torch
from samebits._hazards.draws import Unobserved, seeding_time
from samebits._patches import instance_namespace
from samebits._random.generators import is_follower
from samebits._random.keys import key_of
from samebits._torch.generators import read_state, write_seed, write_state

Path = tuple[Any, ...]
Keys = list[tuple[Path, int]]

_MOST_PARTS = 64  # of one container, since a long list is data
_MOST_OBJECTS = 5000
_MOST_REMEMBERED = 4096
_LEAVES = (str, bytes, int, float, type, type(sys), type(None), torch.Tensor)

# By id: the generator, what marks its state, and how many epochs have started with that.
_epochs: dict[int, tuple[Any, object, int]] = {}


def find_generators(owners: list[object]) -> list[tuple[Path, Any]]:
    """Breadth first, so that a cache which fills up hides none."""
    numpy = sys.modules.get("numpy.random")
    kinds = (
        random.Random,
        torch.Generator,
        *((numpy.RandomState, numpy.Generator) if numpy else ()),
    )
    found: list[tuple[Path, Any]] = []
    waiting: collections.deque[tuple[Path, object]] = collections.deque([((), owners)])
    seen: set[int] = set()
    while waiting and len(seen) < _MOST_OBJECTS:
        path, value = waiting.popleft()
        if isinstance(value, kinds):
            is_shared = is_follower(value) or value is torch.default_generator
            if not is_shared and not isinstance(value, random.SystemRandom):
                found.append((path, value))
            continue
        for name, part in itertools.islice(_parts_of(value), _MOST_PARTS):
            if not isinstance(part, _LEAVES) and id(part) not in seen:
                seen.add(id(part))
                waiting.append(((*path, name), part))
    return found


def _parts_of(value: object) -> Iterator[tuple[Any, object]]:
    if isinstance(value, list | tuple):
        return enumerate(value)
    if not isinstance(value, dict):
        # A bound method holds its object, and a partial its arguments.
        names = ("__self__", "func", "args", "keywords") if callable(value) else ()
        held = {name: getattr(value, name) for name in names if hasattr(type(value), name)}
        value = held | (instance_namespace(value) or {})
    return ((name, part) for name, part in value.items() if isinstance(name, str | int))


def _follow(owners: list[object], path: Path) -> Any:
    value: Any = owners
    for name in path:
        value = dict(itertools.islice(_parts_of(value), _MOST_PARTS)).get(name)
    return value


def get_state(generator: Any) -> Any:
    if isinstance(generator, torch.Generator):
        return read_state(generator)
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_legacy = hasattr(generator, "get_state")
    return generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        write_state(generator, state)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def _seed(generator: Any, key: int) -> None:
    if isinstance(generator, torch.Generator):
        write_seed(generator, key)
    elif isinstance(generator, random.Random):
        _random.Random.seed(generator, key)
        vars(generator)["gauss_next"] = None
    else:
        bits = generator._bit_generator
        kind = type(bits).__name__
        if kind == "MT19937" and hasattr(generator, "set_state"):
            generator.seed([key & 0xFFFFFFFF, key >> 32])
        elif kind.startswith("PCG64"):  # making a new one would take ten times as long
            mixed = (key + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128
            words = {"state": mixed, "inc": 2 * key + 1}
            _set_state(
                generator,
                {
                    "bit_generator": kind,
                    "state": words,
                    "has_uint32": 0,
                    "uinteger": 0,
                    "has_gauss": 0,
                    "gauss": 0.0,
                },
            )
        else:
            _set_state(generator, type(bits)(key).state | {"has_gauss": 0, "gauss": 0.0})


def _plain(state: Any) -> object:
    if isinstance(state, dict):
        return [_plain(part) for part in state.values()]
    return state.tolist() if hasattr(state, "tolist") else state


def _mark_of(generator: Any) -> tuple[int, int]:
    return key_of(_plain(get_state(generator))), seeding_time(generator)


def _epochs_of(generator: Any, mark: object) -> int:
    _, earlier, count = _epochs.get(id(generator), (None, None, 0))
    return count if earlier == mark else 0


def _remember(generator: Any, mark: object, count: int) -> None:
    _epochs.pop(id(generator), None)
    if len(_epochs) == _MOST_REMEMBERED:
        del _epochs[next(iter(_epochs))]
    _epochs[id(generator)] = generator, mark, count


def start_epoch(owners: list[object], rank: str) -> list[int]:
    """A key for each generator that `find_generators` gives."""
    keys = []
    for number, (_, generator) in enumerate(find_generators(owners)):
        mark = _mark_of(generator)
        count = _epochs_of(generator, mark)
        _remember(generator, mark, count + 1)
        keys.append(key_of("held", mark[0], count, number, rank))
    return keys


def save_counts(owners: list[object]) -> list[int]:
    return [_epochs_of(generator, _mark_of(generator)) for _, generator in find_generators(owners)]


def restore_counts(owners: list[object], counts: list[int]) -> None:
    for (_, generator), count in zip(find_generators(owners), counts, strict=False):
        _remember(generator, _mark_of(generator), count)


class HeldGenerators:
    """Those of one process's copy of a dataset, for one epoch."""

    def __init__(self, owners: list[object], keys: Keys) -> None:
        found = ((_follow(owners, path), key) for path, key in keys)
        self._keyed = [(generator, key) for generator, key in found if generator is not None]
        self._own_states: list[Any] = []

    def seed(self, offset: int) -> None:
        for generator, key in self._keyed:
            _seed(generator, (key + offset) % 2**63)

    @contextlib.contextmanager
    def borrowed(self, resume: bool = False) -> Iterator[None]:
        """With `resume`, they go on from the end of the last loan."""
        generators = [generator for generator, _ in self._keyed]
        with Unobserved(generators):
            outer = list(map(get_state, generators))
            for generator, state in zip(generators, self._own_states, strict=False):
                _set_state(generator, state)
            try:
                yield
            finally:
                self._own_states = list(map(get_state, generators)) if resume else []
                for generator, state in zip(generators, outer, strict=True):
                    _set_state(generator, state)
