"""The number in a column of a printed table."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from samebits._tools.metric.lines import Line
from samebits._tools.metric.numbers import Number, number_at

_DELIMITERS = (r"\|", r"\t", ";", ",", r"\s{2,}", r"\s+")
_COUNTER = re.compile(r"(?i)\b(?:epochs?|steps?|iter|iterations?|rounds?)\b")
_LONGEST_HEADER = 4000  # the search takes time in its square
_RULE = re.compile(r"\W*")


@dataclass(frozen=True)
class Cell:
    heading: str
    row: int  # an index into the lines
    number: Number


def _cells(text: str, delimiter: str) -> list[str]:
    if delimiter in (",", ";") and len(text) < csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = re.split(delimiter, text.strip().strip("|"))
    return [cell.strip(" \"'") for cell in cells]


def _number(cell: str) -> Number | None:
    number = number_at(cell, len(cell) - len(cell.lstrip("([*")))
    return number if number and not re.search(r"\d", cell[number.end :]) else None


def _rows(
    lines: list[Line], header: int, delimiter: str, column: int
) -> Iterator[tuple[int, Number]]:
    """A log's rows may have other lines between them, and end where its header comes again."""
    headings = _cells(lines[header].text, delimiter)
    is_log = False
    for at in range(header + 1, len(lines)):
        text = lines[at].text
        if _RULE.fullmatch(text):
            continue
        cells = _cells(text, delimiter)
        if cells == headings:
            return
        if delimiter.startswith(r"\s") and len(cells) == len(headings) + 1:
            del cells[0]  # pandas prints no heading for its index
        is_row = len(cells) == len(headings) and (delimiter != r"\s+" or all(map(_number, cells)))
        if is_row and (number := _number(cells[column])):
            is_log = bool(_COUNTER.search(lines[header].text))
            yield at, number
        elif not is_log:
            return
        elif len(cells) > 1 and cells[0].isdecimal() and any(map(_number, cells[1:])):
            yield at, Number(math.nan, 0, 0, doubt=f"the column {headings[column]} is not clear")


def cells_under(name: re.Pattern[str], lines: list[Line], header: int) -> list[Cell]:
    """The last cell of each column that the name heads, if that line is a table's header."""
    text = lines[header].text
    if len(text) > _LONGEST_HEADER:
        return []
    for delimiter in _DELIMITERS:
        headings = _cells(text, delimiter)
        if any(map(_number, headings[1:])) or (len(headings) == 1 and delimiter != r"\s{2,}"):
            continue
        found = []
        for column, heading in enumerate(headings):
            named = name.search(heading)
            if not named or not re.match(r"\W*$|\s*[(\[@/]|-\d|\Wscore", heading[named.end() :]):
                continue
            rows = list(_rows(lines, header, delimiter, column))
            if not rows or (len(headings) == 1 and (named.start() or ":" in heading)):
                continue
            row, number = rows[-1]
            if len(rows) > 1 and not _COUNTER.search(text):
                number = replace(number, doubt=f"the column {heading} has several rows")
            found.append(Cell(heading, row, number))
        if found:
            return found
    return []
