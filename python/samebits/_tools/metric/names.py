"""Every place where the output gives a number for a name."""

import enum
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from samebits._tools.metric.lines import Line, normalise
from samebits._tools.metric.numbers import NUMBER, SEVERAL, Number, alone, number_at
from samebits._tools.metric.tables import cells_under

_CONTEXT = 80

# What may stand before a name: val loss, train/loss, 'test': {'loss'.
_PREFIX = re.compile(r"(?<![\w.])([^\W\d][\w@-]*)(?:(?P<joined>[-/.])| +|['\"]?: *\{?['\"]?)$")
_LEADING_NUMBER = re.compile(
    r"(?:^|[,(:]|\b(?:with|at|is|got|achieved|reached))\s*([-\u2212]?\d[\d.]*%?) (?:[a-z]+ )?$",
    re.IGNORECASE,
)
# And after it: acc@1, top-1, loss/val, F1 score, loss (epoch 3), loss[3] =.
_SUFFIX = re.compile(
    r"(?: ?@ ?(?:\[[^\]]*\]|(?:[a-z]+ )?(?:\d*\.\d+(?::[\d.]+)*|\w+)(?![\w.]))"
    r"|-\d+(?![\d.])|/\w+|[-_ ](?:score|value|rate|accuracy|acc|error)\b"
    r"| (?:top-?\d+|\d+-[a-z]+|(?:epoch|step) \d+|train|test|val|validation)(?= ?[:=])| ?± ?[a-z]+"
    r"| *[(\[][^()\[\]]*(?:[^\W\d][^()\[\]]*[)\]]|[)\]](?= *[:=]))){1,3}",
    re.IGNORECASE,
)
_PHRASE = re.compile(
    r" (?:of|on|at|after|for|over|in)\b(?: [\w'/-]+){0,9}?(?=:| =| is | was | \d+[.%])", re.I
)
_VERB = re.compile(r"(?: (?:is|was|reached)\b)?", re.IGNORECASE)
_MISSING = re.compile(r"['\"]?\s*[:=|]\s*['\"]?(?:none|null|n/?a)\b", re.IGNORECASE)
_PUNCTUATION = re.compile(r"\W*")
_FILE_NAME = re.compile(r"\S{0,80}?\.(?:ckpt|pth?|safetensors|bin|h5|keras|pkl)\b")


class Fit(enum.IntEnum):
    """How closely a label matches the name. Only the closest that occurs is read."""

    EXACT = enum.auto()  # loss: 0.25, final loss 0.25
    RESPELLED = enum.auto()  # Loss: 0.25, loss is 0.25, or a column's heading
    PREFIXED = enum.auto()  # val/loss
    QUALIFIED = enum.auto()  # acc@1, accuracy on the test set, 91% accuracy


@dataclass(frozen=True)
class Mention:
    label: str  # the name as it is printed, with the words that narrow it
    is_bare: bool  # there are no such words
    fit: Fit
    row: int  # an index into the lines
    number: Number


def name_pattern(name: str) -> re.Pattern[str]:
    """Ignores case, and how words and digits are joined."""
    parts = re.findall(r"\d+|[^\W\d_]+|[^\w\s/-]", name)
    spelling = r"[\s_/-]{0,3}".join(map(re.escape, parts))
    end = r"(?![^\W_]|_(?!score\b)|(?<=\d)\.\d)" if name[-1].isalnum() else ""
    if re.search(r"\.\d+$", name):
        end += r"(?!:[\d.]+[:=\s]+\d)"  # mAP@0.5 is not mAP@0.5:0.95
    return re.compile(rf"(?<![a-z\d_])(?:{re.escape(name)}|{spelling}){end}", re.IGNORECASE)


def _next_number(text: str, at: int) -> Number | None:
    """The number that follows with only punctuation between."""
    punctuation = _PUNCTUATION.match(text, at)
    assert punctuation
    match = NUMBER.search(text, at, punctuation.end() + _CONTEXT)
    if not match or match.start() > punctuation.end():
        return None
    gap, number = text[at : match.start()], number_at(text, match.start())
    if not number or gap.endswith("@") or (gap == "-" and number.is_count):
        return None
    # As in "Computing accuracy (500 samples)".
    is_aside = re.fullmatch(r"\s*[(\[,;.!]+\s*", gap) and number.is_count
    return None if is_aside and re.match(r" \w", text[number.end :]) else alone(text, number)


def _on_next_line(lines: list[Line], row: int, at: int) -> tuple[int, Number] | None:
    rest = lines[row].text[at:]
    if re.search(r"\w", rest):
        return None
    below = [n for n in range(row + 1, min(row + 5, len(lines))) if re.search(r"\w", lines[n].text)]
    if not below:
        return None
    text = lines[below[0]].text
    if text.endswith(",") and below[1:]:
        text += lines[below[1]].text
    number = _next_number(text, 0)
    if not number or (re.search(r"\w", text[number.end :]) and not re.search("[:=]", rest)):
        return None
    return below[0], number


def _before(text: str, at: int) -> Number | None:
    leading = _LEADING_NUMBER.search(text, max(at - _CONTEXT, 0), at)
    number = number_at(text, leading.start(1)) if leading else None
    if not leading or not number or number.is_count:
        return None
    # After a colon, it is more likely the value of the name before.
    return number if number.unit or not leading[0].startswith(":") else None


def _after(text: str, at: int) -> tuple[str, Fit, Number] | None:
    """The rest of the label, and the number."""
    suffix = _SUFFIX.match(text, at)
    phrase = _PHRASE.match(text, suffix.end() if suffix else at)
    for words in (*filter(None, (phrase, suffix)), None):
        end = words.end() if words else at
        verb = _VERB.match(text, end)
        assert verb
        number = _next_number(text, verb.end())
        if number and words:
            if not (words is phrase and number.is_count):
                return text[at:end], Fit.QUALIFIED, number
        elif number:
            return "", Fit.RESPELLED if verb[0] else Fit.EXACT, number
    if missing := _MISSING.match(text, at):
        return "", Fit.EXACT, Number(math.nan, at, missing.end(), doubt="it has no value")
    return None


def _in_line(name: str, match: re.Match[str], lines: list[Line], row: int) -> Mention | None:
    text, (start, end) = lines[row].text, match.span()
    leading = _before(text, start)
    found = None if leading and text.startswith(", ", end) else _after(text, end)
    if not found and leading and not re.match(r"\s*[:=]", text[end : end + _CONTEXT]):
        return Mention(match[0], True, Fit.QUALIFIED, row, leading)
    if not found:
        return None
    suffix, fit, number = found
    prefix = _PREFIX.search(text, max(start - _CONTEXT, 0), start)
    label = (prefix[0] if prefix else "") + match[0] + suffix
    if match[0] != name:
        fit = max(fit, Fit.RESPELLED)
    if (prefix and prefix["joined"]) or _FILE_NAME.match(text, number.end):
        fit = max(fit, Fit.PREFIXED)
    # As in "top1/top5: 76/93" and "mean ± sd: 0.9 ± 0.1".
    if (number.is_fraction and "/" in label) or text.endswith(("±", "± "), 0, start):
        number = replace(number, doubt=SEVERAL)
    return Mention(label, label == match[0], fit, row, number)


def mentions_of(name: str, lines: list[Line]) -> Iterator[Mention]:
    name = normalise(name).strip()
    pattern = name_pattern(name)
    for row, line in enumerate(lines):
        matches = list(pattern.finditer(line.text))
        if not matches:
            continue
        if inline := [found for match in matches if (found := _in_line(name, match, lines, row))]:
            yield from inline
        elif cells := cells_under(pattern, lines, row):
            for cell in cells:
                is_bare = bool(pattern.fullmatch(cell.heading))
                yield Mention(cell.heading, is_bare, Fit.RESPELLED, cell.row, cell.number)
        elif below := _on_next_line(lines, row, matches[-1].end()):
            label = matches[-1][0]
            yield Mention(label, True, Fit.EXACT if label == name else Fit.RESPELLED, *below)
