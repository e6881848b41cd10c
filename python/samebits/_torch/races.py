"""Reports tensors and generators that threads or processes change in no fixed order."""

import multiprocessing
import os
import sys
from collections.abc import Sequence

import torch
from samebits import _platform
from samebits._hazards._observer import moment_source
from samebits._hazards.actors import local
from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._hazards.analysis import Fate, fate_of_draw
from samebits._hazards.draws import SHARED, STREAMLESS
from samebits._hazards.stacks import Rarely, caller, line_to_blame, stack_from
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.journal import leave_remark, remarks

_ONE_WRITER = "(return the parts, and combine them in order on one thread)"
_rarely = Rarely()


def watch_races(patches: Patches) -> None:
    _native.watch_shared_writes(moment_source(), _note_write)
    patches.on_undo(_native.ignore_shared_writes)


def _note_write(kind: str, earlier_actor: int, time: int) -> None:
    actor = local.actor
    if sys._getframe().f_back is None or (actor and actor.follows(earlier_actor, time)):
        return
    if not _rarely.is_due(frame := caller(), kind):
        return
    stack = stack_from(frame)
    if kind.endswith("draw") and fate_of_draw(stack) == Fate.HARMLESS:
        return
    line = line_to_blame(stack)
    if actor is None:
        return alarms.sound(Hazard("shared-generator", WARNING, "a thread", STREAMLESS, line))
    # The elements of a scattered sum may be shared out, and a buffer may be refilled under a lock.
    is_certain = kind in ("update", "draw") and not actor.may_have_polled(time)
    level = "unverified" if is_certain else WARNING
    if kind == "draw":
        reason = f"is drawn from by several threads, {SHARED}"
        alarms.sound(Hazard("shared-generator", level, "a generator", reason, line))
    else:
        reason = f"is written by several threads, in the order that timing gives {_ONE_WRITER}"
        alarms.sound(Hazard("shared-tensor", level, "a tensor", reason, line))


def note_training(weights: Sequence[torch.Tensor]) -> None:
    """Of weights that an optimizer has just changed."""
    shared = (w for w in weights if type(w.data) is torch.Tensor and w.is_cpu and w.is_shared())
    if multiprocessing.parent_process() is None or (weight := next(shared, None)) is None:
        return
    memory = _platform.mapped_file(weight.data_ptr()) or f"only in {os.getpid()}"
    own = {"event": "shared-step", "memory": memory, "pid": os.getpid()}
    others = (r for r in remarks() if r["event"] == own["event"] and r["memory"] == own["memory"])
    if any(r["pid"] != own["pid"] and _platform.is_running(r["pid"]) for r in others):
        reason = "is trained by several processes at once (give each a copy, or use DDP)"
        line = line_to_blame(stack_from(caller()))
        alarms.sound(
            Hazard("shared-tensor", "unverified", "a model in shared memory", reason, line)
        )
    leave_remark(own)
