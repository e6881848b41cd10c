"""Switches every detector on. None of them changes a result."""

from __future__ import annotations

from samebits._hazards._observer import stop_observing
from samebits._hazards.alarms import alarms
from samebits._hazards.draws import watch_draws
from samebits._hazards.queues import watch_queues
from samebits._hazards.readings import watch_readings
from samebits._hazards.tasks import watch_tasks
from samebits._hazards.waits import watch_waits
from samebits._patches import Patches


def watch_hazards(patches: Patches) -> None:
    patches.on_undo(stop_observing)
    patches.on_undo(alarms.restart)
    for watch in (watch_readings, watch_waits, watch_tasks, watch_queues, watch_draws):
        watch(patches)
