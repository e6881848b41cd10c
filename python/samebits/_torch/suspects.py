"""For `check`: notes the usual reasons why runs differ on PyTorch's side. It changes no result."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from samebits._hazards.sets import is_filling_set
from samebits._hazards.stacks import Rarely
from samebits._location import FRAMEWORK, owner_of, user_line
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.backward import before_backward
from samebits._torch.own_seeds import note_torch_seed
from samebits._watch.suspects import Note


def watch_sets(patches: Patches, note: Callable[[Note], None]) -> None:
    """Under samebits too, where plain tensors are still hashed by address."""
    rarely, noted = Rarely(), set[Note]()

    def watched(stock: Callable[[Any], int]) -> Callable[[Any], int]:
        def hash_and_note(member: object) -> int:
            value, frame = stock(member), sys._getframe(1)
            is_address = value in (id(member), object.__hash__(member))
            is_script = owner_of(frame.f_code.co_filename) != FRAMEWORK
            if (
                is_address
                and is_script
                and rarely.is_due(frame)
                and is_filling_set(frame, or_adding=True)
            ):
                is_ordered = isinstance(member, torch.nn.Parameter | torch.nn.Module)
                kind = "parameters or modules" if is_ordered else "tensors"
                if (found := Note("address-order", user_line(), kind)) not in noted:
                    noted.add(found)
                    note(found)
            return value

        return hash_and_note

    patches.replace(torch.Tensor, "__hash__", watched(torch.Tensor.__hash__))
    if torch.nn.Module.__hash__ is not object.__hash__:
        patches.replace(torch.nn.Module, "__hash__", watched(torch.nn.Module.__hash__))
    else:
        inherited = watched(lambda module: super(torch.nn.Module, module).__hash__())
        patches.replace(torch.nn.Module, "__hash__", inherited)


def watch_stock_backward(patches: Patches, note: Callable[[Note], None]) -> None:
    lines: set[str] = set()

    def note_work(roots: list[torch.Tensor]) -> None:
        if (line := user_line()) not in lines and _native.count_work_items(roots) > 0:
            lines.add(line)
            note(Note("threaded-backward", line))

    before_backward(patches, note_work)


def watch_stock_seeds() -> None:
    manual_seed = torch.Generator.manual_seed

    @functools.wraps(manual_seed)
    def seed_and_note(generator: torch.Generator, seed: int) -> torch.Generator:
        manual_seed(generator, seed)
        note_torch_seed(generator, int(seed))
        return generator

    _native.set_method(torch.Generator, "manual_seed", seed_and_note)
