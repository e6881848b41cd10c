"""Starts this process's watch when it imports PyTorch, and ends it at exit."""

from __future__ import annotations

import atexit
import dataclasses
import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from samebits._hazards.detectors import watch_hazards
from samebits._patches import Patches, wraps
from samebits._watch.plan import Plan
from samebits._watch.suspects import Note, watch_suspects

if TYPE_CHECKING:
    from samebits._torch.watching import Watch


class _Process:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._patches = Patches(recording=True)  # they last as long as the process
        self._watch: Watch | None = None
        self._early_notes: list[Note] = []
        self._hooked = False
        # A multiprocessing child does not know who it is until it bootstraps.
        self._wanted = not any("from multiprocessing." in word for word in sys.orig_argv[1:])

    def start(self) -> None:
        os.environ.update(self._plan.variables())
        atexit.register(self._finish_at_exit)  # first, so that it runs last
        os.register_at_fork(after_in_child=self._abandon)
        if self._plan.stock and not self._plan.timed:
            watch_hazards(self._patches)
            watch_suspects(self._patches, self._note)
            self._patches.rebind_aliases()
        self._patches.when_imported("multiprocessing.process", self._follow_children)
        self._patches.when_imported("torch", self._hook)

    def _hook(self) -> None:
        try:
            from samebits._torch.watching import hook_torch

            hook_torch(self._patches, self._plan, lambda: self._watch, self._stop_early)
        except Exception as cause:
            _die(cause)
        self._hooked = True
        self._begin()

    def _begin(self) -> None:
        if not (self._wanted and self._hooked):
            return
        from samebits._torch.watching import Watch

        try:
            self._watch = Watch(self._plan)
        except Exception as cause:
            _die(cause)
        os.environ.update(dataclasses.replace(self._plan, part_begun=True).variables())
        for note in self._early_notes:
            self._watch.note(note)

    def _note(self, note: Note) -> None:
        if self._watch is not None:
            self._watch.note(note)
        elif self._wanted:
            self._early_notes.append(note)

    def _abandon(self) -> None:
        if self._watch is not None:
            self._watch.abandon()
        self._watch, self._wanted, self._early_notes = None, False, []

    def _follow_children(self) -> None:
        process_class = sys.modules["multiprocessing.process"].BaseProcess
        bootstrap = process_class._bootstrap

        @wraps(bootstrap)
        def bootstrap_watched(process: Any, *args: Any, **kwargs: Any) -> Any:
            # The workers of pools and loaders get their tasks by chance.
            target = getattr(process, "_target", None)
            if process.daemon or str(getattr(target, "__module__", "")).startswith("concurrent."):
                return bootstrap(process, *args, **kwargs)
            part = f"{self._plan.part}.process{'-'.join(map(str, process._identity))}"
            self._plan = dataclasses.replace(self._plan, part=part, part_begun=False)
            self._wanted = True
            self._begin()
            status = bootstrap(process, *args, **kwargs)
            verdict = self._finish()
            return status or verdict

        self._patches.replace(process_class, "_bootstrap", bootstrap_watched)

    def _finish(self) -> int:
        watch, self._watch = self._watch, None
        return 0 if watch is None else watch.finish()

    def _finish_at_exit(self) -> None:
        status = self._finish()
        # A script that failed keeps its own status.
        if status != 0 and not hasattr(sys, "last_value"):
            _exit_now(status)

    def _stop_early(self) -> NoReturn:
        """Not by an exception, which the script might answer by saving its half-trained model."""
        _exit_now(self._finish())


def _exit_now(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None and not stream.closed:
            stream.flush()
    os._exit(status)


def _die(cause: Exception) -> NoReturn:
    print(f"samebits: cannot watch this run: {cause}", file=sys.stderr)
    _exit_now(2)


def start_watching() -> None:
    _Process(Plan.inherited()).start()
