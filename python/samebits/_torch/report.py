"""Follows the seed and the trained weights, for the line at exit."""

import functools
import itertools
import os
import weakref
from typing import Any

from torch.optim.optimizer import register_optimizer_step_post_hook

import torch
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.fingerprint import local_part
from samebits._torch.location import user_line


class Report:
    def __init__(self) -> None:
        self._seed = 0
        self._seed_origin = ""
        self._weights = _native.TrainedWeights()
        self._numbers = weakref.WeakKeyDictionary[torch.optim.Optimizer, int]()
        self._next_number = itertools.count()
        self._trained_in = 0

    def follow(self, patches: Patches) -> None:
        patches.on_undo(register_optimizer_step_post_hook(self._after_step).remove)
        manual_seed, random_seed = torch.manual_seed, torch.seed

        @functools.wraps(manual_seed)
        def noted_manual_seed(seed: Any) -> torch.Generator:
            generator = manual_seed(seed)
            self.note_seed(f"torch.manual_seed at {user_line()}")
            return generator

        @functools.wraps(random_seed)
        def noted_random_seed() -> int:
            _native.lower_verdict("torch.seed", "takes a new seed from the operating system")
            seed = random_seed()
            self.note_seed(f"torch.seed at {user_line()}")
            return seed

        for owner in (torch, torch.random):
            patches.replace(owner, "manual_seed", noted_manual_seed)
            patches.replace(owner, "seed", noted_random_seed)

    def note_seed(self, origin: str) -> None:
        self._seed = torch.initial_seed()
        self._seed_origin = origin

    def trained_here(self) -> bool:
        return self._trained_in == os.getpid()

    def line(self) -> str:
        noted = torch.initial_seed() == self._seed
        origin = self._seed_origin if noted else "set on the generator"
        return _native.summary(origin, self._weights.fingerprint())

    def _after_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if optimizer not in self._numbers:
            self._numbers[optimizer] = next(self._next_number)
        weights = [local_part(p) for group in optimizer.param_groups for p in group["params"]]
        self._weights.update(self._numbers[optimizer], weights)
        self._trained_in = os.getpid()
