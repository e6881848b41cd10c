"""Follows which module is running, and names the tensors that an optimizer step leaves."""

import sys
import threading
import traceback
import weakref
from collections.abc import Callable

from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

import torch
from samebits._location import user_line
from samebits._torch import _native
from samebits._torch.fingerprint import local_part
from samebits._watch.suspects import Note
from torch import nn

_STEP = ".step()"


class _Running(threading.local):
    def __init__(self) -> None:
        self.paths = [""]

    def push(self, path: str) -> None:
        self.paths.append(path)
        _native.set_current_module(path, path.endswith(_STEP))

    def pop(self) -> None:
        if len(self.paths) > 1:
            self.paths.pop()
            self.push(self.paths.pop())


class Modules:
    def __init__(self, note: Callable[[Note], None]) -> None:
        self._note = note
        self._running = _Running()
        # By identity, since a module may define its own equality.
        self._paths: dict[int, str] = {}
        self._roots = weakref.WeakValueDictionary[int, nn.Module]()
        self._told: set[str] = set()
        nn.modules.module.register_module_forward_pre_hook(self._enter)
        nn.modules.module.register_module_forward_hook(self._leave, always_call=True)
        register_optimizer_step_pre_hook(self._enter_step)
        register_optimizer_step_post_hook(self._leave)

    def trained_by(self, optimizer: torch.optim.Optimizer) -> tuple[list[str], list[torch.Tensor]]:
        """Its parameters, then the buffers of the models that they belong to."""
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        names = {id(p): f"parameter {number}" for number, p in enumerate(parameters)}
        buffers: dict[int, torch.Tensor] = {}
        for root in list(self._roots.values()):
            own = [(name, p) for name, p in root.named_parameters() if id(p) in names]
            kept = list(root.named_buffers()) if own else []
            names.update({id(t): f"{self._paths[id(root)]}.{name}" for name, t in [*own, *kept]})
            buffers.update({id(tensor): tensor for _, tensor in kept})
        tensors = [*parameters, *buffers.values()]
        return [names[id(tensor)] for tensor in tensors], [local_part(t) for t in tensors]

    def _enter(self, module: nn.Module, _: object) -> None:
        if torch.compiler.is_compiling():
            return
        if id(module) not in self._paths:
            self._name_all(module, self._running.paths[-1])
        self._running.push(self._paths[id(module)])
        if module.training and not torch.is_grad_enabled():
            self._point_out_training_mode(module, self._paths[id(module)])

    def _leave(self, *_: object) -> None:
        if not torch.compiler.is_compiling():
            self._running.pop()

    def _enter_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        self._running.push(type(optimizer).__name__ + _STEP)

    def _name_all(self, top: nn.Module, outer: str) -> None:
        prefix = f"{outer}.{type(top).__name__}" if outer else type(top).__name__
        for path, module in top.named_modules(prefix=prefix):
            if id(module) not in self._paths:
                self._paths[id(module)] = path
                weakref.finalize(module, self._paths.pop, id(module), None)
        self._roots[id(top)] = top

    def _point_out_training_mode(self, module: nn.Module, path: str) -> None:
        if path in self._told or not _differs_in_training(module):
            return
        # Reentrant checkpointing trains under no_grad on purpose.
        frames = traceback.walk_stack(sys._getframe())
        if all(frame.f_globals.get("__name__") != "torch.utils.checkpoint" for frame, _ in frames):
            self._told.add(path)
            self._note(Note("training-mode", user_line(), f"{path} ({type(module).__name__})"))


def _differs_in_training(module: nn.Module) -> bool:
    if isinstance(module, nn.modules.dropout._DropoutNd):
        return module.p > 0
    if isinstance(module, nn.RNNBase | nn.MultiheadAttention):
        return module.dropout > 0
    return isinstance(module, nn.modules.batchnorm._BatchNorm) and module.track_running_stats
