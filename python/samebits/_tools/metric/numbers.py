"""The value of a number in a normalised line."""

import math
import re
from dataclasses import dataclass, replace

# A hyphen straight after a word joins it to the number, as in top-1.
NUMBER = re.compile(
    r"(?:(?P<sign>\u2212 ?|(?<!\w)[-+])[$€£]?)?"
    r"(?:(?<!\w)(?P<digits>\d+\.(?!\w)|\d+\.(?=e[-+]?\d)|\d+(?:[.,_']\d+)*|(?<!\.)\.\d+)"
    r"(?:(?:e|\s?[x\xd7*·]\s?10(?:\^|\*\*))(?P<exponent>[-+\u2212]?\d+))?"
    r"|(?P<special>\b(?:nan|inf|infinity)\b|∞))",
    re.IGNORECASE,
)
_UNIT = re.compile(r" ?%|[^\W\d_]*")
_SPREAD = re.compile(r"[\s(|]*(?:±|\+/?[-\u2212]|\\pm)[\s|]*")
_OVER = re.compile(r"\)? ?/ ?\(?| (?:out )?of ")
# A time, date, range, version, power, complex or hexadecimal number, or a trailing minus.
_CONTINUATION = re.compile(r"(?:[-:.~^\ufffd]|\*\*|[a-zA-Z]+)[-+\u2212]?\d|\+\d|-\s*$")
_SEPARATOR = re.compile(r"[\])'\"]*(?:[\s,;:|]|-+>|=>|→)+[\[('\"]*")
_FIELD_END = re.compile(r"\s*(?:$|[,;|\])'\"]|\.(?!\d))|\s+[-+\u2212]?\d")

SEVERAL = "there are several numbers"


@dataclass(frozen=True)
class Number:
    value: float
    start: int
    end: int
    unit: str = ""
    is_count: bool = False  # digits alone, as an epoch or a size is printed
    is_fraction: bool = False
    doubt: str = ""  # why `value` cannot be trusted


def _without_grouping(digits: str) -> str | None:
    if re.fullmatch(r"\d*\.?\d*", digits):
        return digits
    if re.fullmatch(r"\d+,\d+", digits):
        return digits.replace(",", ".")
    if re.fullmatch(r"[1-9]\d{0,2}(?:[,'_]\d{2,3})*[,'_]\d{3}(?:\.\d+)?", digits):
        return re.sub("[,'_]", "", digits)
    if re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?", digits):
        return digits.replace(".", "").replace(",", ".")
    return None


def _literal(text: str, match: re.Match[str]) -> Number:
    start = match.start()
    sign = "-" if match["sign"] not in (None, "+") else ""
    if match["special"]:
        return Number(float(sign + match["special"].replace("∞", "inf")), start, match.end())
    digits = match["digits"].rstrip(".")
    plain = _without_grouping(digits)
    in_list = text[start - 1 : start] in ("[", "(") and text.startswith(("]", ")"), match.end())
    if "," in digits and (plain is None or in_list):
        first = NUMBER.match(text, start, text.index(",", start))
        return _literal(text, first or match)
    exponent = (match["exponent"] or "0").replace("\u2212", "-")
    unit = _UNIT.match(text, match.end())
    assert unit
    doubt = ""
    if plain is None or _CONTINUATION.match(text, match.end()):
        doubt = f"{text[start:].split()[0][:40]} is not one number"
    elif re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        doubt = f"{digits} may be {digits.replace(',', '')} or {plain}"
    elif text[start - 1 : start] == "\ufffd":
        doubt = "a byte that is not UTF-8 stands where a sign would"
    elif text.endswith("-" if sign else (": - ", "= - "), 0, start):
        doubt = "the last dash may be a minus"
    value = float(f"{sign}{plain}e{exponent}") if plain else math.nan
    is_count = text[match.start("digits") : unit.end()].rstrip(".").isdecimal()
    return Number(value, start, unit.end(), unit[0].strip(), is_count, doubt=doubt)


def _after(joint: re.Pattern[str], text: str, number: Number) -> Number | None:
    joined = joint.match(text, number.end)
    match = joined and NUMBER.match(text, joined.end())
    return _literal(text, match) if match else None


def _fraction(text: str, part: Number, whole: Number) -> Number:
    # Both sides of 9,123/10,000 are counts, so their commas cannot be decimal.
    sides = [re.sub(r",(?=\d{3}\b)", "", text[side.start : side.end]) for side in (part, whole)]
    if all(re.fullmatch(r"\d+(?:\.0*)?", side) for side in sides):
        top, bottom = map(float, sides)
        if top <= bottom > 0 and not _after(_OVER, text, whole):
            return Number(top / bottom, part.start, whole.end, is_fraction=True)
    return replace(part, end=whole.end, is_count=False, doubt=SEVERAL)


def number_at(text: str, at: int) -> Number | None:
    """Of `mean ± deviation` it is the mean, and of `correct/total` the ratio."""
    match = NUMBER.match(text, at)
    if not match:
        return None
    number = _literal(text, match)
    if whole := _after(_OVER, text, number):
        # As in "0.25 / 100 steps".
        is_prose = "." in match[0] and whole.is_count and re.match(r" \w", text[whole.end :])
        return number if is_prose and number.value % 1 else _fraction(text, number, whole)
    if spread := _after(_SPREAD, text, number):
        return replace(number, end=spread.end, unit=number.unit or spread.unit, is_count=False)
    return number


def alone(text: str, number: Number) -> Number:
    """Doubts a number that heads a list, unless a sample size or a running average follows."""
    following = _after(_SEPARATOR, text, number)
    if not following or number.doubt or not _FIELD_END.match(text, following.end):
        return number
    if number.is_count:
        is_list = following.unit in ("", "%")
    else:
        is_average = re.fullmatch(r" +[(\[] *", text[number.end : following.start])
        is_list = following.unit == number.unit and not following.is_count and not is_average
    return replace(number, doubt=SEVERAL) if is_list else number


def numbers_in(text: str) -> list[Number]:
    """Without those that are the tail of something else: acc@1, top-5, 12:30."""
    numbers = []
    at = 0
    while (match := NUMBER.search(text, at)) and (number := number_at(text, match.start())):
        before = text[max(number.start - 2, 0) : number.start]
        if not re.fullmatch(r"\w[-@.]|\d:" if number.is_count else r"\w[@.]", before):
            numbers.append(number)
        at = number.end
    return numbers
