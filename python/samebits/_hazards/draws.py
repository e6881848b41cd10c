"""Watches who draws from the generator objects of `random` and NumPy."""

from __future__ import annotations

import _thread
import _weakref
import sys

from samebits._hazards import dealing
from samebits._hazards._observer import now, tick
from samebits._hazards.actors import local
from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._hazards.analysis import Fate, fate_of_draw
from samebits._hazards.fetches import fetching
from samebits._hazards.observing import before_call, on_use
from samebits._hazards.seeds import UnrepeatableSeed, unrepeatable_seed
from samebits._hazards.stacks import Rarely, is_machinery, is_ours, line_to_blame, stack_from
from samebits._patches import Patches
from samebits._random.streams import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

SHARED = "in the order that timing gives (give each its own, or use the global functions)"
COPIED = (
    "gave each worker a copy of a generator, so samples depend on num_workers (make the generator "
    "inside __getitem__)"
)
STREAMLESS = (
    "draws from the main thread's generator, since samebits did not see it start (enable samebits "
    "first, and use `threading`)"
)
_RESTORERS = {"seed", "set_state", "state", "__setstate__"}
_rarely = Rarely()


class _Record:
    def __init__(self) -> None:
        self.seeded_at = now()
        self.seed: UnrepeatableSeed | None = None
        self.last_draw = (0, 0)  # actor and time
        self.reference: object = None
        self.is_followed = False  # samebits seeds it for each sample


class _NumpyLock(_thread.RLock):  # type: ignore[misc]
    """NumPy takes a generator's lock for each draw, and has no other hook."""

    __slots__ = ("record",)
    record: _Record


_records: dict[int, _Record] = {}  # of `random`'s generators, by id


def watch_draws(patches: Patches) -> None:
    patches.when_imported("random", _watch_random)
    patches.when_imported("numpy.random", lambda: _watch_numpy(patches))


def note_own_seed(generator: object, value: object) -> None:
    """Follows `random.Random.seed`, which called this."""
    record = _record_of(generator)
    record.seeded_at, frame = tick(), _frame_beyond("random", sys._getframe(2))
    record.seed = None if value is None else unrepeatable_seed(frame, value)
    record.last_draw = (0, 0)


def _known_record(generator: Any) -> _Record | None:
    lock = getattr(getattr(generator, "_bit_generator", None), "lock", None)
    return lock.record if isinstance(lock, _NumpyLock) else _records.get(id(generator))


def seed_of(generator: Any) -> UnrepeatableSeed | None:
    record = _known_record(generator)
    return record and record.seed  # type: ignore[return-value]


def seeding_time(generator: Any) -> int:
    record = _known_record(generator)
    return 0 if record is None else record.seeded_at


class Unobserved:
    """Inside it, seeding and restoring these generators leaves their records as they were."""

    def __init__(self, generators: list[Any]) -> None:
        kind = sys.modules["random"].Random
        found = (_record_of(g) if isinstance(g, kind) else _known_record(g) for g in generators)
        self._kept = [(record, record.seeded_at, record.seed) for record in found if record]

    def __enter__(self) -> None:
        for record, _, _ in self._kept:
            record.is_followed = True

    def __exit__(self, *_: object) -> None:
        for record, seeded_at, seed in self._kept:
            record.seeded_at, record.seed, record.is_followed = seeded_at, seed, False


def _record_of(generator: object) -> _Record:
    key, forget = id(generator), _records.pop
    if (record := _records.get(key)) is None:
        record = _records[key] = _Record()
        record.reference = _weakref.ref(generator, lambda _: forget(key, None))
    return record


def _frame_beyond(module: str, frame: FrameType) -> FrameType:
    while frame.f_back and frame.f_globals.get("__name__") == module:
        frame = frame.f_back
    return frame


def _watch_random() -> None:
    kind = sys.modules["random"].Random

    def note_draw(generator: object) -> None:
        _note_use(_record_of(generator), _frame_beyond("random", sys._getframe(1)), False)

    def note_restored(generator: object, _: object) -> None:
        if isinstance(generator, kind):
            record = _record_of(generator)
            record.seeded_at, record.seed = tick(), None

    for method in (kind.random, kind.getrandbits):
        on_use(method, kind, note_draw)
    before_call(sys.modules["_random"].Random.setstate, note_restored)


def _watch_numpy(patches: Patches) -> None:
    module = sys.modules["numpy.random"].bit_generator

    def new_lock() -> Any:
        lock, frame = _NumpyLock(), sys._getframe(1)
        lock.record = _Record()
        lock.record.seed = unrepeatable_seed(frame, None)
        tick()  # an earlier generator at this address may have been used just now
        return lock

    def note_use(lock: Any) -> None:
        frame = sys._getframe(1)
        if not is_ours(frame) and _RESTORERS.intersection(frame.f_code.co_names):
            lock.record.seeded_at = now()  # perhaps by this very call
        _note_use(lock.record, frame, True)

    patches.replace(module, "RLock" if hasattr(module, "RLock") else "Lock", new_lock)
    on_use(_thread.RLock.__enter__, _NumpyLock, note_use)


def _note_use(record: _Record, frame: FrameType, is_numpy: bool) -> None:
    if is_ours(frame):
        return _note_global_draw(frame)
    actor, fetch, earlier = local.actor, fetching.now, record.last_draw
    record.last_draw = (actor.number, now()) if actor else (0, 0)
    is_shared = actor is not None and earlier[0] != 0 and not actor.follows(*earlier)
    is_copy = fetch is not None and fetch.is_in_worker and record.seeded_at < fetch.began
    is_copy = is_copy and not record.is_followed
    if not (record.seed or is_shared or is_copy) or is_machinery(frame):
        return
    if not _rarely.is_due(frame, id(record.seed), is_shared, fetch is None):
        return

    stack = stack_from(frame)
    if (fate := fate_of_draw(stack)) == Fate.HARMLESS:
        return
    # Libraries also use `random` for names and delays.
    is_certain = is_numpy or fate == Fate.TRAINS or stack[0].is_users()
    line = line_to_blame(stack)
    if record.seed is not None:
        record.seed.report("a generator", reaches_training=fetch is not None or fate == Fate.TRAINS)
    elif is_shared and actor is not None:
        level = "unverified" if is_certain and not actor.may_have_polled(earlier[1]) else WARNING
        reason = f"is drawn from by several threads, {SHARED}"
        alarms.sound(Hazard("shared-generator", level, "a generator", reason, line))
    else:
        alarms.sound(
            Hazard("workers", "machine" if is_certain else WARNING, "DataLoader", COPIED, line)
        )


def _note_global_draw(frame: FrameType) -> None:
    """`frame` is ours. If it forwards a draw to the caller's stream, its own caller drew."""
    actor, drawer = local.actor, frame.f_back
    is_dealt = actor is not None and actor.dealt is not None and dealing.is_unseeded_item(actor)
    is_streamless = actor is None and not (Stream.travelling and Stream.travelling())
    if not (is_dealt or is_streamless) or frame.f_code.co_name != "forward" or drawer is None:
        return
    if is_machinery(drawer) or not _rarely.is_due(drawer):
        return

    stack = stack_from(drawer)
    if fate_of_draw(stack) == Fate.HARMLESS:
        return
    if is_dealt:
        level = "unverified" if any(site.is_users() for site in stack) else WARNING
        alarms.sound(
            Hazard("shared-work", level, dealing.WHAT, dealing.REASON, line_to_blame(stack))
        )
    else:
        alarms.sound(
            Hazard("shared-generator", WARNING, "a thread", STREAMLESS, line_to_blame(stack))
        )
