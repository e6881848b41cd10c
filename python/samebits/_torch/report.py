"""Follows the seed and the trained weights, for the line at exit."""

import itertools
import os
import weakref

from torch.optim.optimizer import register_optimizer_step_post_hook

import torch
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.fingerprint import local_part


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

    def note_seed(self, origin: str) -> None:
        self._seed = _native.status()["seed"]
        self._seed_origin = origin

    def trained_here(self) -> bool:
        return self._trained_in == os.getpid()

    def line(self) -> str:
        noted = _native.status()["seed"] == self._seed
        origin = self._seed_origin if noted else "restored state"
        return _native.summary(origin, self._weights.fingerprint())

    def _after_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if optimizer not in self._numbers:
            self._numbers[optimizer] = next(self._next_number)
        weights = [local_part(p) for group in optimizer.param_groups for p in group["params"]]
        self._weights.update(self._numbers[optimizer], weights)
        self._trained_in = os.getpid()
