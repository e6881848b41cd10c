"""A script's output as lines: as a terminal would show them, and in one spelling for searching."""

import re
import unicodedata
from dataclasses import dataclass

from rich.text import Text

_QUOTED_LENGTH = 240

# These go first, because NFKC makes them look like ordinary spaces and digits.
_SPACED_THOUSANDS = re.compile(r"(?<![\w.,@])(?<!\w-)\d{1,3}(?:[\xa0\u2009\u202f]\d{3})+(?!\d)")
_SUPERSCRIPT = re.compile(r"(?<=[0-9])(?=[⁻⁺⁰¹²³⁴-⁹])")
_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2010\u2012\u2013", "-")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("│┃║", "|")
    | {"\u066b": ".", "\u2044": "/"}
)
# Their numbers are no result: tqdm's counters, and a repr's type and device.
_NOISE = (
    (re.compile(r"(?<!\d)\d{1,3}%\|[^|]*\| *[\d.]+\w?/[\d.]+\w?"), "progress"),
    (re.compile(r"(?:\b\d+it )?\[\d+:[\d:]+(?:<[\d:?]+)?, +[\d.?]+ ?\w+/\w+"), "[time"),
    (re.compile(r", *(?:device='[^']*'|dtype=[\w.]+|grad_fn=<[^ ]*>|shape=\([\d, ]*\))"), ""),
    (re.compile(r"Parameter containing:"), ""),
    (re.compile(r"<tf\.Tensor: shape=\([\d, ]*\), numpy="), "("),
    (
        re.compile(r"(?i)\b(?:\w{1,9}\.)?(?:\w{0,9}(?:tensor|array)|(?:float|u?int)\d*|decimal)\("),
        "(",
    ),
)


def _visible(text: str) -> str:
    return "".join(letter for letter in text if unicodedata.category(letter) != "Cf")


def normalise(text: str) -> str:
    if not text.isascii():
        text = _SPACED_THOUSANDS.sub(lambda number: "".join(number[0].split()), _visible(text))
        text = unicodedata.normalize("NFKC", _SUPERSCRIPT.sub("^", text)).translate(_PUNCTUATION)
    for noise, replacement in _NOISE:
        text = noise.sub(replacement, text)
    return text


@dataclass(frozen=True)
class Line:
    shown: str
    text: str  # normalised

    def quote(self, around: int = 0) -> str:
        """The line, or the part of a long one around that position in `text`."""
        quoted = self.shown.strip()
        if len(quoted) > _QUOTED_LENGTH:
            start = max(around - _QUOTED_LENGTH // 2, 0)
            end = start + _QUOTED_LENGTH
            quoted = "..." * (start > 0) + self.text[start:end] + "..." * (end < len(self.text))
        return re.sub(r"\s", " ", _visible(quoted)).strip()


def lines_of(output: str) -> list[Line]:
    """Each redrawing of a progress bar is a line."""
    shown = (Text.from_ansi(line).plain for line in re.sub("\b+", "\r", output).splitlines())
    return [Line(line, normalise(line)) for line in shown]
