"""Notices samples that depend on the worker that fetched them, or on an unrepeatable seed."""

import random
import sys
from typing import Any

from torch.utils.data._utils.worker import WorkerInfo

import torch
from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._hazards.analysis import Fate, fate_of_draw
from samebits._hazards.draws import seed_of
from samebits._hazards.fetches import fetching
from samebits._hazards.stacks import Rarely, is_machinery, line_to_blame, stack_from
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.generators import read_state
from samebits._torch.held_generators import find_generators
from samebits._torch.own_seeds import seed_of_torch

_rarely = Rarely()


class CopiedState:
    """What a worker's dataset holds, and must not change."""

    def __init__(self, dataset: Any, collate: Any, numbers: dict[str, object], line: str) -> None:
        self._dataset, self._numbers, self._line = dataset, numbers, line
        is_copy = torch.utils.data.get_worker_info() is not None
        self._generators = generators_in([dataset, collate]) if is_copy else []
        self._states = states_of(self._generators)
        self._batches = 0 if is_copy else None

    def check(self) -> None:
        if self._batches is None:
            return
        self._batches += 1
        if self._batches.bit_count() > 1:  # reading states is slow, so ever more rarely
            return
        if states_of(self._generators) != self._states:
            _native.report(
                "machine",
                "DataLoader",
                "gave each worker a copy of the dataset's own generator, so samples depend on "
                "num_workers (make the generator inside __getitem__)",
            )
        now = numbers_in(self._dataset) if self._numbers else {}
        for name in (name for name, value in now.items() if self._numbers.get(name) != value):
            reason = f"changes the dataset's `{name}` in each worker, so samples may depend on them"
            alarms.sound(Hazard("workers", WARNING, "DataLoader", reason, self._line))


def numbers_in(dataset: object) -> dict[str, object]:
    fields = getattr(dataset, "__dict__", {}).items()
    return {"": None} | {name: repr(v) for name, v in fields if type(v) in (int, float)}


def generators_in(owners: list[object]) -> list[Any]:
    return [generator for _, generator in find_generators(owners)]


def states_of(generators: list[Any]) -> list[object]:
    return list(map(_state_of, generators))


def report_unrepeatable_seeds(loader: Any) -> None:
    """PyTorch's draws are not seen one by one, and a spawned worker's copy has no history."""
    for generator in generators_in([vars(loader)]):
        if isinstance(generator, torch.Generator):
            if seed := seed_of_torch(generator):
                seed.report("a generator", reaches_training=True)
        elif loader.num_workers > 0 and (seed := seed_of(generator)):
            seed.report("a generator", reaches_training=False)


def watch_worker_info(patches: Patches) -> None:
    read = WorkerInfo.__getattribute__

    def read_and_note(info: WorkerInfo, name: str) -> Any:
        fetch, frame = fetching.now, sys._getframe(1)
        is_own = name in ("id", "seed") and fetch is not None and fetch.is_of_map
        if is_own and not is_machinery(frame) and _rarely.is_due(frame):
            stack = stack_from(frame)
            if fate_of_draw(stack) != Fate.HARMLESS:
                # An id often picks a file handle, which changes no sample.
                level, verb = ("machine", "depend") if name == "seed" else (WARNING, "may depend")
                reason = f"gave its {name} to a sample, so samples {verb} on num_workers"
                alarms.sound(
                    Hazard("workers", level, "get_worker_info", reason, line_to_blame(stack))
                )
        return read(info, name)

    patches.replace(WorkerInfo, "__getattribute__", read_and_note)


def _state_of(generator: Any) -> object:
    if isinstance(generator, torch.Generator):
        return read_state(generator)
    if isinstance(generator, random.Random):
        return generator.getstate()
    state = generator._bit_generator.state["state"]
    return [part.tolist() if hasattr(part, "tolist") else part for part in state.values()]
