"""Connects PyTorch's modules, optimizers and loaders to the native watcher."""

import functools
import linecache
import os
import platform
from collections.abc import Callable
from types import CodeType
from typing import Any

from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, dataloader

import samebits
import torch
import torch.distributed as dist
from samebits import _platform
from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._libraries.pins import versions
from samebits._location import location, owner_of, user_line
from samebits._patches import Patches
from samebits._random.streams import Stream
from samebits._torch import _native
from samebits._torch.hazards import hazards_of_run, share_hazard
from samebits._torch.journal import open_journal
from samebits._torch.modules import Modules
from samebits._torch.races import watch_races
from samebits._torch.suspects import watch_sets, watch_stock_backward, watch_stock_seeds
from samebits._watch.plan import Plan, claim_file
from samebits._watch.suspects import Note


class Watch:
    def __init__(self, plan: Plan) -> None:
        expected = (
            [os.fsencode(plan.expect + plan.part)] if plan.expect and not plan.part_begun else []
        )
        path, descriptor = claim_file(plan.record + plan.part) if plan.record else ("", -1)
        self._numerics = _native.status()["numerics"]
        self.native = _native.start_watcher(
            descriptor,
            os.fsencode(path),
            _settings(plan),
            plan.light,
            plan.timed,
            expected,
            lambda code: owner_of(code.co_filename),
            _describe_line,
        )
        self.steps = 0

    def note(self, note: Note) -> None:
        self.native.note(*note)

    def abandon(self) -> None:
        _native.abandon_watcher()

    def finish(self) -> int:
        for hazard in hazards_of_run():
            kind = f"suspected-{hazard.kind}" if hazard.level == WARNING else f"seen-{hazard.kind}"
            reason = hazard.reason.partition(" (")[0]  # without its fix
            self.note(Note(kind, hazard.line, f"{hazard.what} {reason}"))
        # These may be imported after PyTorch, and so after the settings are written.
        for name, version in versions().items():
            self.note(Note("library", "", f"{name} {version}"))
        if (numerics := _native.status()["numerics"]) != self._numerics:  # the script chose it
            self.note(Note("numerics", "", str(numerics)))
        return self.native.finish()


def _describe_line(code: CodeType, line: int) -> tuple[str, bytes]:
    text = linecache.getline(code.co_filename, line).strip()
    return location(code.co_filename, line), text.encode(errors="replace")


def processor() -> str:
    return _platform.processor_fact("model name") or platform.machine()


def _settings(plan: Plan) -> dict[str, str]:
    status = _native.status()
    ours = {name: str(status[name]) for name in ("numerics", "level", "seed", "isa")}
    return {
        "samebits": samebits.__version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "processor": processor(),
        "threads": str(torch.get_num_threads()),
        "light": "yes" if plan.light else "no",
        "stock": "yes" if plan.stock else "no",
        "architecture": platform.machine(),
        "libraries": "yes" if Stream.follows_libraries else "no",
        **({} if plan.stock else ours),
    }


def hook_torch(
    patches: Patches, plan: Plan, current: Callable[[], Watch | None], stop: Callable[[], None]
) -> None:
    def note(remark: Note) -> None:
        if watch := current():
            watch.note(remark)

    def after_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
        is_captured = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        if (watch := current()) and not is_captured:
            watch.native.step(*(([], []) if plan.timed else modules.trained_by(optimizer)))
            watch.steps += 1
            if watch.steps == plan.steps:
                stop()

    modules = Modules(note)
    register_optimizer_step_post_hook(after_step)
    _watch_loaders(patches, plan, current, note)
    if dist.is_available():
        _note_rank(patches, note)
        _mark_callbacks(patches, "then")
        _mark_callbacks(patches, "add_done_callback")
    if plan.stock:
        from samebits._torch.new_ops import watch_new_ops

        _native.watch_stock()
        watch_new_ops(patches)
    if not (plan.timed or plan.light):
        watch_sets(patches, note)
    if plan.stock and not plan.timed:
        _watch_stock_hazards(patches, note)
    if plan.deterministic:
        torch.use_deterministic_algorithms(True)


def _watch_stock_hazards(patches: Patches, note: Callable[[Note], None]) -> None:
    os.close(open_journal(patches))

    def share(hazard: Hazard) -> None:
        share_hazard(hazard)

    for hazard in alarms.listen(share):
        share(hazard)
    watch_races(patches)
    watch_stock_backward(patches, note)
    watch_stock_seeds()


def _note_rank(patches: Patches, note: Callable[[Note], None]) -> None:
    """A spawned process has no RANK when its file gets a name."""
    update = dist.distributed_c10d._update_default_pg

    def update_and_note(group: Any) -> None:
        update(group)
        if group is not None:
            note(Note("rank", "", str(group.rank())))

    patches.replace(dist.distributed_c10d, "_update_default_pg", update_and_note)


def _mark_callbacks(patches: Patches, method: str) -> None:
    """A collective's callback runs on the backend's thread, or on the caller's if the collective
    has already ended. A recording must not depend on which."""
    attach = getattr(torch._C.Future, method)

    def attach_marked(future: Any, callback: Callable[[Any], Any]) -> Any:
        def marked(ended: Any) -> Any:
            _native.in_callback(True)
            try:
                return callback(ended)
            finally:
                _native.in_callback(False)

        return attach(future, marked if dist.is_initialized() else callback)

    patches.replace(torch._C.Future, method, attach_marked)


def _watch_loaders(
    patches: Patches, plan: Plan, current: Callable[[], Watch | None], note: Callable[[Note], None]
) -> None:
    construct, advance = DataLoader.__init__, dataloader._BaseDataLoaderIter.__next__
    noted: set[str] = set()

    @functools.wraps(construct)
    def construct_and_note(loader: Any, *args: Any, **kwargs: Any) -> None:
        construct(loader, *args, **kwargs)
        if (line := user_line()) not in noted:
            noted.add(line)
            note(Note("loader", line))
        if plan.other_workers and loader.num_workers == 0:
            vars(loader).update(num_workers=2, prefetch_factor=2)
        elif plan.other_workers:
            vars(loader).update(num_workers=0, persistent_workers=False, timeout=0)

    def advance_as_data(iterator: Any) -> Any:
        """Workers' ops are not seen, so neither are these: a batch counts as data from outside."""
        _native.hide_ops(True)
        try:
            batch = advance(iterator)
        finally:
            _native.hide_ops(False)
        if watch := current():
            parts = tree_leaves(dict(batch) if hasattr(batch, "keys") else batch)
            watch.native.data_enters(
                "DataLoader", [t for t in parts if isinstance(t, torch.Tensor)]
            )
        return batch

    patches.replace(DataLoader, "__init__", construct_and_note)
    patches.replace(dataloader._BaseDataLoaderIter, "__next__", advance_as_data)
