"""Tells whether anything ordered two accesses. An actor is a thread, or a task of a pool.

It errs towards order: after any wait, an actor is taken to follow all that was done before.
"""

from __future__ import annotations

import _thread
import itertools
import os

from samebits._hazards._observer import set_actor, tick

_MAIN = 1  # Moment::kMainActor
_REMEMBERED_ANCESTORS = 16
_numbers = itertools.count(_MAIN + 1)


class Actor:
    __slots__ = ("after", "dealt", "number", "slept", "taken", "waited")

    def __init__(self, waited: int = 0, after: dict[int, int] | None = None) -> None:
        self.number = next(_numbers)
        self.waited = waited  # it follows every access before this time
        self.after = after or {}  # and each ancestor's before this time
        self.slept = 0
        self.taken = 0  # tells what it last took, and from which queue
        # If others take from there too: its stream's seeding and PyTorch's state, at that time.
        self.dealt: tuple[object, object] | None = None

    def child(self) -> Actor:
        if len(self.after) == _REMEMBERED_ANCESTORS:
            return Actor(tick())
        return Actor(self.waited, self.after | {self.number: tick()})

    def twin(self) -> Actor:
        return Actor(self.waited, self.after)

    def catch_up_with(self, other: Actor) -> None:
        self.waited = max(self.waited, other.waited)
        self.after = other.after

    def follows(self, actor: int, time: int) -> bool:
        return actor == self.number or time < max(self.waited, self.after.get(actor, 0))

    def may_have_polled(self, time: int) -> bool:
        """Scripts wait for their threads by sleeping until a variable changes, which is unseen."""
        return self.number == _MAIN and self.slept > time

    def is_main(self) -> bool:
        return self.number == _MAIN


class _Local(_thread._local):
    actor: Actor | None = None  # None in a thread that we did not see start


local = _Local()


def become(actor: Actor | None) -> None:
    local.actor = actor
    set_actor(0 if actor is None else actor.number)


def become_main() -> None:
    actor = Actor(tick())
    actor.number = _MAIN
    become(actor)


def note_wait() -> None:
    if (actor := local.actor) is not None:
        actor.waited = tick()


os.register_at_fork(after_in_child=become_main)
