"""Reports a seed that is made from the clock, the process id or the system's entropy."""

from __future__ import annotations

from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._hazards.analysis import origin_of_seed
from samebits._hazards.stacks import Rarely, caller, is_machinery, line_to_blame, stack_from
from samebits._location import location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from samebits._hazards.stacks import Site

# Their functions pass the script's seed on.
_SEEDING_MODULES = ("random", "torch.random", "torch.cuda.random", "torch._dynamo.eval_frame")
_rarely = Rarely()


class UnrepeatableSeed:
    def __init__(self, stack: list[Site], source: str, read_at: str, is_certain: bool) -> None:
        self.stack = stack
        self._line = line_to_blame(stack)
        self._source = source if read_at == self._line else f"{source}, read at {read_at}"
        self._is_certain = is_certain

    def report(self, generator: str, reaches_training: bool) -> None:
        verb = "was seeded" if self._is_certain else "may have been seeded"
        reason = f"{verb} from {self._source} (give it a fixed seed)"
        level = "unverified" if reaches_training and self._is_certain else WARNING
        alarms.sound(Hazard("unrepeatable-seed", level, generator, reason, self._line))


def unrepeatable_seed(frame: FrameType, value: object) -> UnrepeatableSeed | None:
    """For the seeding call that `frame` is making. `value` is None if it cannot be had."""
    if is_machinery(frame) or not _rarely.is_due(frame):
        return None

    stack = stack_from(frame)
    if (origin := origin_of_seed(stack, value)) is None:
        return None
    return UnrepeatableSeed(
        stack, origin.kind, location(origin.file, origin.line), origin.is_certain
    )


def seeding_caller() -> FrameType:
    return caller(*_SEEDING_MODULES, "torch._compile")


def note_global_seed(generator: str, value: object) -> None:
    if seed := unrepeatable_seed(seeding_caller(), value):
        seed.report(generator, reaches_training=True)
