"""Threads that take work from one queue have a stream each, and chance decides who gets what."""

from __future__ import annotations

from samebits._hazards._observer import tick
from samebits._hazards.alarms import Hazard, alarms
from samebits._hazards.work import work
from samebits._location import user_line
from samebits._random.streams import current, root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from samebits._hazards.actors import Actor

WHAT = "a thread that shares a queue of work"
REASON = (
    "draws from its own stream, so the numbers depend on which thread got the item (use an "
    "executor or samebits.prefetch, or seed for each item)"
)


def begin_dealt_item(actor: Actor) -> None:
    if (stream := current()) is not root:
        actor.dealt = stream.seedings().latest, work.torch_state()
        tick()  # so that its next draw is seen


def is_unseeded_item(actor: Actor) -> bool:
    return actor.dealt is not None and actor.dealt[0] is current().seedings().latest


def end_dealt_item(actor: Actor) -> None:
    """PyTorch's draws are not seen one by one."""
    if actor.dealt is not None and is_unseeded_item(actor) and actor.dealt[1] != work.torch_state():
        alarms.sound(Hazard("shared-work", "unverified", WHAT, REASON, user_line()))
    actor.dealt = None
