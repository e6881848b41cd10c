"""Reports results that are used in the order in which threads or tasks finish."""

from __future__ import annotations

from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._hazards.analysis import Fate, fate_of_order
from samebits._hazards.stacks import line_to_blame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from samebits._hazards.stacks import Site

_IN_ORDER = "use map or samebits.prefetch, or sort the results"


def judge_order(
    stack: list[Site],
    what: str,
    *,
    sample: object = None,
    names: tuple[str, ...] = (),
    is_certain: bool = True,
) -> None:
    """`sample` is one of the results. `names` are the lists that collect them, if any do."""

    fate = fate_of_order(stack, isinstance(sample, int), names)
    if fate == Fate.TRAINS and is_certain:
        level, effect = "unverified", "and training uses that order"
    elif fate != Fate.HARMLESS and stack[0].is_users():
        level, effect = WARNING, "which matters if training uses it"
    else:
        return
    reason = f"has results in the order that they were finished, {effect} ({_IN_ORDER})"
    alarms.sound(Hazard("finishing-order", level, what, reason, line_to_blame(stack)))
