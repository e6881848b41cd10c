"""Follows the seed and the trained weights, for the line at exit."""

import itertools
import os
import weakref

from torch.optim.optimizer import register_optimizer_step_post_hook

import torch
from samebits._libraries.pins import limits_note
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.fingerprint import local_part
from samebits._torch.hazards import Hazards
from samebits._torch.journal import owns_journal
from samebits._torch.races import note_training
from samebits._torch.ranks import Line, Ranks, launchers_lines
from samebits._torch.vouching import claims


class Report:
    def __init__(self) -> None:
        self._seed = 0
        self._seed_origin = ""
        self._weights = _native.TrainedWeights()
        self._numbers = weakref.WeakKeyDictionary[torch.optim.Optimizer, int]()
        self._next_number = itertools.count()
        self._trained_in = 0
        self._steps = 0
        self.ranks = Ranks()
        self.hazards = Hazards()

    def follow(self, patches: Patches) -> None:
        patches.on_undo(register_optimizer_step_post_hook(self._after_step).remove)
        self.ranks.follow(patches)
        self.hazards.follow(patches)

    def note_seed(self, origin: str) -> None:
        self._seed = _native.status()["seed"]
        self._seed_origin = origin

    def lines(self) -> list[str]:
        """The first process to use PyTorch speaks for the run, and others only if they trained."""
        trained = self._trained_in == os.getpid()
        if not (trained or owns_journal() or self.ranks.is_rank()):
            return []
        seed = _native.status()["seed"]
        origin = self._seed_origin if seed == self._seed else "restored state"
        own = Line(seed, origin, self._weights.fingerprint())
        lines = self.ranks.sign_off(own) if self.ranks.is_rank() else [own]
        if owns_journal():
            lines = launchers_lines(own, trained and not self.ranks.is_rank())
        vouched = f" | vouched for {', '.join(claims())}" if claims() else ""
        notes = limits_note() if lines else []
        return self.hazards.warnings() + notes + [_native.summary(*x) + vouched for x in lines]

    def _after_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if optimizer not in self._numbers:
            self._numbers[optimizer] = next(self._next_number)
        weights = [local_part(p) for group in optimizer.param_groups for p in group["params"]]
        self._weights.update(self._numbers[optimizer], weights)
        self._steps = self._steps + 1 if self._trained_in == os.getpid() else 1
        self._trained_in = os.getpid()
        if self._steps.bit_count() == 1:
            note_training(weights)
        self.hazards.refuse()
