"""Looks at the seeds that PyTorch's generators get."""

import torch
from samebits._hazards.analysis import Fate, fate_of_draw
from samebits._hazards.fetches import fetching
from samebits._hazards.seeds import (
    UnrepeatableSeed,
    note_global_seed,
    seeding_caller,
    unrepeatable_seed,
)
from samebits._torch.gpus import is_gpu_default

_unrepeatable: dict[int, UnrepeatableSeed] = {}  # by value, which a generator's copies keep


def note_torch_seed(generator: torch.Generator, value: int) -> None:
    if generator is torch.default_generator or is_gpu_default(generator):
        note_global_seed("PyTorch's generator", value)
    elif seed := unrepeatable_seed(seeding_caller(), value):
        _unrepeatable[value % 2**64] = seed
        if (fate := fate_of_draw(seed.stack)) != Fate.HARMLESS:
            seed.report("a generator", fate == Fate.TRAINS or fetching.now is not None)


def seed_of_torch(generator: torch.Generator) -> UnrepeatableSeed | None:
    return _unrepeatable.get(generator.initial_seed())
