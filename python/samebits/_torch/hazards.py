"""Gives hazards their effect: on the verdict, under strict mode, and as warnings at exit."""

import functools
import os
import threading
from typing import Any

from samebits._hazards.actors import local
from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._patches import Patches
from samebits._torch import _native
from samebits._torch.journal import leave_remark, owns_journal, remarks

_SHOWN_WARNINGS = 5


def hazards_of_run() -> list[Hazard]:
    """Those of all its processes."""
    found = (remark["hazard"] for remark in remarks() if remark["event"] == "hazard")
    return [Hazard(*fields) for fields in dict.fromkeys(map(tuple, found))]


def share_hazard(hazard: Hazard) -> bool:
    return leave_remark({"event": "hazard", "hazard": list(vars(hazard).values())})


class Hazards:
    def __init__(self) -> None:
        self._unshared: list[Hazard] = []
        self._unrefused: list[tuple[int, Hazard]] = []  # by process, since a fork copies them

    def follow(self, patches: Patches) -> None:
        for hazard in alarms.listen(self._on_alarm):
            self._record(hazard)
        join = threading.Thread.join

        @functools.wraps(join)
        def join_and_refuse(*args: Any, **kwargs: Any) -> None:
            join(*args, **kwargs)
            self.refuse()

        patches.replace(threading.Thread, "join", join_and_refuse)

    def refuse(self) -> None:
        """Under strict mode. An error on another thread would leave the main one waiting."""
        while self._unrefused and local.actor is not None and local.actor.is_main():
            process, hazard = self._unrefused.pop(0)
            if process == os.getpid():
                _native.report(hazard.level, hazard.what, hazard.reason, hazard.line)

    def warnings(self) -> list[str]:
        hazards = self._unshared + (hazards_of_run() if owns_journal() else [])
        certain = {(hazard.kind, hazard.line) for hazard in hazards if hazard.level != WARNING}
        doubts = [h for h in hazards if h.level == WARNING and (h.kind, h.line) not in certain]
        lines = [_native.warning(h.what, h.reason, h.line) for h in doubts[:_SHOWN_WARNINGS]]
        if len(doubts) > len(lines):
            lines.append(f"samebits: warning: and {len(doubts) - len(lines)} more")
        return lines

    def _on_alarm(self, hazard: Hazard) -> None:
        # Strict mode refuses a worker's draw before it is made, which leaves the verdict alone.
        if hazard.kind == "workers" and hazard.level != WARNING:
            _native.report(hazard.level, hazard.what, hazard.reason, hazard.line)
        self._record(hazard)
        self.refuse()

    def _record(self, hazard: Hazard) -> None:
        if not share_hazard(hazard):
            self._unshared.append(hazard)
        if hazard.level != WARNING:
            _native.lower_verdict(hazard.what, hazard.reason, hazard.level, hazard.line)
            self._unrefused.append((os.getpid(), hazard))
