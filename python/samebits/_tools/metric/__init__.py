"""Reads `--metric` from what a script printed, or says why it cannot."""

import math
import re
from dataclasses import dataclass, replace

from samebits._tools import ToolError
from samebits._tools.metric.lines import Line, lines_of, normalise
from samebits._tools.metric.names import Fit, Mention, mentions_of
from samebits._tools.metric.numbers import NUMBER, SEVERAL, Number, numbers_in

# Brackets around plain words, as in "Accuracy (%)", are part of a name.
_REGEX_SYNTAX = re.compile(r"\\|[.\]][*+]|\([^)]*(?:$|[\[*+?|]|\.(?!\d))")
_CHOOSE = "Print it as one plain number, or give --metric a regular expression with one group"


class UnreadableError(Exception):
    """Completes a sentence that begins with the run, such as "seed 3"."""


@dataclass(frozen=True)
class Reading:
    value: float
    unit: str
    line: str
    note: str = ""  # what else the user may have meant


def _reading(number: Number, line: Line, note: str = "") -> Reading:
    quoted = line.quote(number.start)
    if number.doubt:
        raise UnreadableError(f'printed "{quoted}", where {number.doubt}. {_CHOOSE}')
    if not math.isfinite(number.value):
        raise UnreadableError(f'gave {number.value}, in "{quoted}"')
    return Reading(number.value, number.unit, quoted, note)


def _kind(mention: Mention) -> str:
    """Labels that differ only in a counter, as in "loss at step 5", are of one kind."""
    label = mention.label.casefold()
    return re.sub(r"(epoch|step|iter\w*|after) [\d/]+|\[[\d/]+\]", "", label)


def _choose(mentions: list[Mention], lines: list[Line]) -> Mention:
    fit = min(mention.fit for mention in mentions)
    closest = [mention for mention in mentions if mention.fit == fit]
    if fit != Fit.QUALIFIED:
        closest = [mention for mention in closest if mention.row == closest[-1].row]
        closest = [mention for mention in closest if mention.is_bare] or closest
    last = closest[-1]
    for other in {_kind(mention): mention for mention in closest}.values():
        if other.number.value != last.number.value and other is not last:
            quotes = dict.fromkeys(lines[m.row].quote(m.number.start) for m in (other, last))
            quoted = " and ".join(f'"{quote}"' for quote in quotes)
            raise UnreadableError(
                f'printed {quoted}, where the metric may be "{other.label}" or "{last.label}". '
                "Give --metric the whole name"
            )
    return last


def _by_name(name: str, streams: list[list[Line]]) -> Reading | None:
    found = [(lines, mentions) for lines in streams if (mentions := list(mentions_of(name, lines)))]
    if not found:
        return None
    chosen = _choose(found[0][1], found[0][0])
    note = ""
    for lines, mentions in found:
        for other in {_kind(mention): mention for mention in mentions}.values():
            if other is not chosen and other.number.value != chosen.number.value:
                quoted = lines[other.row].quote(other.number.start)
                note = f'--metric also fits "{other.label}" in "{quoted}", which was not read.'
    return _reading(chosen.number, found[0][0][chosen.row], note)


def _by_pattern(pattern: re.Pattern[str], outputs: list[str]) -> Reading | None:
    for output in outputs:
        if matches := [match for match in pattern.finditer(output) if match[1] is not None]:
            start, end = matches[-1].span(1)
            line = lines_of(output[output.rfind("\n", 0, start) + 1 :].partition("\n")[0] + " ")[-1]
            numbers = numbers_in(normalise(matches[-1][1]))
            if not numbers:
                raise UnreadableError(
                    f'printed no number for {pattern.pattern}: its group took "{matches[-1][1]}" '
                    f'from "{line.quote()}"'
                )
            number = replace(numbers[0], doubt=SEVERAL) if numbers[1:] else numbers[0]
            is_cut = output[start - 1 : start] in ("-", "\u2212") or re.match(
                r"[.,]?\d|[eE][-+]?\d", output[end : end + 3]
            )
            note = f'The group of --metric took only "{matches[-1][1]}" from "{line.quote()}".'
            return _reading(number, line, note if is_cut else "")
    return None


def _last_number(lines: list[Line]) -> Reading | None:
    for line in reversed(lines):
        if numbers := numbers_in(line.text):
            return _reading(numbers[-1], line)
    return None


def _nearest(name: str, streams: list[list[Line]]) -> str:
    """Where to look, for a user whose metric was not found."""
    word = re.compile(re.escape(normalise(name).strip()), re.IGNORECASE)
    lines = [line for stream in streams for line in reversed(stream) if line.text.strip()]
    for line in sorted(lines, key=lambda line: not NUMBER.search(line.text)) if name else ():
        if match := word.search(line.text):
            quoted = line.quote(match.start())
            return f'the nearest is "{quoted}". Give --metric the whole name before the number'
    if not lines:
        return "it printed nothing"
    ending = f'its output ended with "{lines[0].quote(len(lines[0].text))}"'
    return ending if name else f"{ending}. Only --metric NAME looks in stderr too"


class Metric:
    """A name, a regular expression with one group, or None for the last number."""

    def __init__(self, metric: str | None) -> None:
        self._name = metric or ""
        self._pattern = None
        if _REGEX_SYNTAX.search(self._name):
            try:
                self._pattern = re.compile(self._name)
            except re.error as error:
                raise ToolError(f"--metric is not a regular expression: {error}") from None
        is_valid = self._pattern.groups == 1 if self._pattern else re.search(r"[^\W_]", self._name)
        if metric is not None and not is_valid:
            raise ToolError("--metric must be a name, or a regular expression with one group")

    def read(self, stdout: str, stderr: str = "") -> Reading:
        logged = [line for line in lines_of(stderr) if not line.text.startswith("samebits: ")]
        streams = [lines_of(stdout), logged]
        if self._pattern:
            shown = ["".join(f"{line.shown}\n" for line in lines) for lines in streams]
            # A pattern may spell out the escapes of coloured text.
            reading = _by_pattern(self._pattern, [shown[0], stdout, shown[1]])
        elif self._name:
            reading = _by_name(self._name, streams)
        else:
            reading = _last_number(streams[0])
        if reading is None:
            raise UnreadableError(
                f"printed no number for {self._name or 'the metric'}; "
                + _nearest(self._name, streams)
            )
        return reading
