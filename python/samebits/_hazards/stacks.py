"""The calls under way, in a form that keeps none of their variables alive."""

from __future__ import annotations

import os
import sys

from samebits._location import USER, is_standard_library, location, owner_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_DEPTH = 32
_REMEMBERED_PLACES = 1 << 14


class Site:
    __slots__ = ("code", "file", "line", "offset")

    def __init__(self, frame: FrameType) -> None:
        self.code: CodeType = frame.f_code
        self.file = frame.f_code.co_filename
        self.line = frame.f_lineno or 0
        self.offset = frame.f_lasti

    def is_users(self) -> bool:
        return owner_of(self.file) == USER


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OURS)


def caller(*skipped: str) -> FrameType:
    """The innermost frame outside samebits and the modules named."""
    frame = sys._getframe(1)
    while frame.f_back and (is_ours(frame) or frame.f_globals.get("__name__") in skipped):
        frame = frame.f_back
    return frame


def is_machinery(frame: FrameType) -> bool:
    """Whether it is Python's, PyTorch's or ours, whose queues and generators are accounted for."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("torch", "samebits") or is_standard_library(frame.f_code.co_filename)


def stack_from(frame: FrameType | None) -> list[Site]:
    """Innermost first. A comprehension and the function around it count as one."""
    stack: list[Site] = []
    inner = None
    while frame is not None and len(stack) < _DEPTH:
        code = frame.f_code
        is_around = inner is not None and inner.co_name in _COMPREHENSIONS
        if not is_ours(frame) and not (is_around and inner in code.co_consts):
            stack.append(Site(frame))
        inner, frame = code, frame.f_back
    return stack


def line_to_blame(stack: list[Site]) -> str:
    site = max(stack, key=lambda site: owner_of(site.file), default=None)
    return "" if site is None else location(site.file, site.line)


class Rarely:
    """Reading source is slow, so a place is looked at on its 1st, 2nd, 4th visit and so on."""

    def __init__(self) -> None:
        self._visits: dict[object, int] = {}

    def is_due(self, frame: FrameType, *details: object) -> bool:
        place = list(details)
        for _ in range(4):
            place += id(frame.f_code), frame.f_lasti
            frame = frame.f_back or frame
        if len(self._visits) == _REMEMBERED_PLACES:
            self._visits.clear()
        visits = self._visits[tuple(place)] = self._visits.get(tuple(place), 0) + 1
        return visits.bit_count() == 1 and not sys.is_finalizing()
