"""Notices a set whose members are hashed by address, and so come in a new order in every run."""

import dis
import linecache
import re
from types import FrameType

from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._hazards.stacks import Rarely
from samebits._location import USER, location, owner_of

_SET_OPCODES = {dis.opmap[name] for name in ("BUILD_SET", "SET_ADD", "SET_UPDATE")}
_SET_CALL = re.compile(r"\b(frozen)?set\((?!\))")
_REASON = (
    "is ordered by their addresses, which matters if training uses that order (keep them in a "
    "list, or as the keys of a dictionary)"
)
_rarely = Rarely()


def is_filling_set(frame: FrameType, or_adding: bool) -> bool:
    """Of a frame that is hashing something."""
    text = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    is_call = _SET_CALL.search(text) is not None or (or_adding and ".add(" in text)
    return is_call or frame.f_code.co_code[frame.f_lasti] in _SET_OPCODES


def note_address_hash(frame: FrameType | None) -> None:
    """A set that grows by `add` is nearly always a record of what was seen, and is left alone."""
    if frame is None or owner_of(frame.f_code.co_filename) != USER:
        return
    if _rarely.is_due(frame) and is_filling_set(frame, or_adding=False):
        line = location(frame.f_code.co_filename, frame.f_lineno)
        alarms.sound(Hazard("address-order", WARNING, "a set of tensors", _REASON, line))
