"""Joins a rank to its job's verdict, and decides which process prints the job's one line.

Rank 0 speaks for the job. If its launcher is a part of the run too, it leaves its line in the
journal, for the launcher to print when every rank on that machine has ended.
"""

import atexit
import functools
import os
import sys
from typing import Any, NamedTuple

import torch.distributed as dist
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.journal import leave_remark, remarks

_PATIENCE_SECONDS = 5.0
_REDUCTIONS = ("allreduce", "reduce", "_reduce_scatter_base")


class Line(NamedTuple):
    """What the line at exit says beside the verdict."""

    seed: int
    seed_origin: str
    weights: str


class Ranks:
    def __init__(self) -> None:
        self._journal: _native.RankJournal | None = None
        self._process = 0
        self._rank = 0
        self._groups = 0  # that this process has joined
        self._is_member = False

    def follow(self, patches: Patches) -> None:
        if not dist.is_available():
            return
        c10d: Any = dist.distributed_c10d
        update = c10d._update_default_pg

        def update_and_follow(group: Any) -> None:
            self._leave(patient=True)
            _native.forget_teams()
            update(group)
            self._join()

        patches.replace(c10d, "_update_default_pg", update_and_follow)
        patches.on_undo(lambda: self._leave(patient=False))
        atexit.register(_native.finish_reductions)
        patches.on_undo(lambda: atexit.unregister(_native.finish_reductions))
        _follow_coalescing(patches)
        _report_bare_backends(patches)
        self._join()

    def listen(self) -> None:
        if self._journal is not None:
            self._journal.listen()

    def is_rank(self) -> bool:
        return self._process == os.getpid()

    def sign_off(self, line: Line) -> list[Line]:
        """For a rank at exit. Returns its line if no launcher will print that."""
        assert self._journal is not None
        failed = hasattr(sys, "last_value")
        self._leave(patient=not failed)
        heard = self._journal.heard()
        remark = {"rank": self._rank, "line": line, "failed": failed, "heard": list(heard)}
        if leave_remark({"event": "exit"} | remark):
            return []
        return [line] if self._rank == 0 or _has_findings_beyond(heard) else []

    def _join(self) -> None:
        if not dist.is_initialized() or dist.get_backend() == "fake":
            return
        self._process, self._rank, self._is_member = os.getpid(), dist.get_rank(), True
        self._groups += 1
        prefix = f"samebits/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{self._groups}/"
        ranks = dist.get_world_size()
        self._journal = _native.RankJournal.join(default_group_name(), prefix, self._rank, ranks)
        leave_remark({"event": "join", "rank": self._rank, "ranks": ranks})

    def _leave(self, patient: bool) -> None:
        _native.finish_reductions()
        if self._journal is not None and self._is_member and self.is_rank():
            self._is_member = False
            self._journal.leave(_PATIENCE_SECONDS if patient else 0)
            leave_remark({"event": "leave", "rank": self._rank})


def default_group_name() -> str:
    return str(dist.distributed_c10d._get_default_group().group_name)


def launchers_lines(own: Line, trained: bool) -> list[Line]:
    """For the first process of a run at exit: one for each job that it must speak for."""
    said = remarks()
    joins, leaves, exits = ([r for r in said if r["event"] == e] for e in ("join", "leave", "exit"))
    jobs = [remark for remark in joins if remark["rank"] == 0]
    if joins and not jobs and not trained:  # rank 0 is elsewhere
        heard = {(op, reason) for remark in exits for op, reason in remark["heard"]}
        return [Line(*exits[0]["line"]) if exits else own] if _has_findings_beyond(heard) else []
    is_unfinished = len(jobs) > sum(remark["rank"] == 0 for remark in leaves)
    if is_unfinished and len(joins) < sum(job["ranks"] for job in jobs):
        _native.lower_verdict("torch.distributed", "lost rank 0 before it heard from every rank")
    ended = [remark for remark in exits if remark["rank"] == 0]
    # A job that failed and was started again has one line.
    ended = [remark for remark in ended[:-1] if not remark["failed"]] + ended[-1:]
    lines = [Line(*remark["line"]) for remark in ended]
    return lines if lines and not trained else [*lines, own]


def _has_findings_beyond(heard: set[tuple[str, str]]) -> bool:
    return any((op, reason) not in heard for _, op, reason, _ in _native.status()["findings"])


def _follow_coalescing(patches: Patches) -> None:
    """A backend holds its transfers back in between, so a reduction's two rounds cannot run."""
    group: Any = dist.ProcessGroup
    start, end = group._start_coalescing, group._end_coalescing

    def start_and_tell(*args: Any, **kwargs: Any) -> None:
        start(*args, **kwargs)
        _native.set_coalescing(True)

    def tell_and_end(*args: Any, **kwargs: Any) -> Any:
        _native.set_coalescing(False)
        return end(*args, **kwargs)

    patches.replace(group, "_start_coalescing", start_and_tell)
    patches.replace(group, "_end_coalescing", tell_and_end)


def _report_bare_backends(patches: Patches) -> None:
    """A backend's own methods, unlike a process group's, go past the dispatcher."""
    backend: Any = sys.modules["torch._C._distributed_c10d"].Backend

    def reported(name: str) -> Any:
        stock = getattr(backend, name)

        @functools.wraps(stock)
        def report_and_reduce(*args: Any, **kwargs: Any) -> Any:
            reason = "adds in the backend's own order (call it on a process group)"
            _native.report("unverified", f"Backend.{name}", reason)
            return stock(*args, **kwargs)

        return report_and_reduce

    for name in [name for name in vars(backend) if name.startswith(_REDUCTIONS)]:
        patches.replace(backend, name, reported(name))
