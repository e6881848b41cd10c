"""Tables, progress and text. Whatever a user's file or script says is shown, never obeyed."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from samebits._tools.recordings import Json

_STYLES = {"same": "green", "holds": "green", "different": "red", "differs": "red", "FAILED": "red"}


def plain(value: object) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in str(value))


def say(text: str = "", label: str = "") -> None:
    line = Text.assemble(
        (f"{label}: " if label else "", "bold"), (plain(text), _STYLES.get(text, ""))
    )
    Console().print(line, soft_wrap=True)


def show_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        box=box.SIMPLE_HEAD, title=Text(plain(title)) if title else None, title_justify="left"
    )
    for heading in headings:
        table.add_column(Text(plain(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell), _STYLES.get(str(cell), "")) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


def show_json(report: Json) -> None:
    print(json.dumps(report, indent=2))


def show_cause(cause: Json) -> None:
    ops = [op for op in (cause["first"], cause["second"]) if op]
    say(cause["what"], "Cause")
    if cause["line"]:
        say(cause["line"] + (f", in step {ops[0]['step']}" if ops else ""), "Line")
    say(cause["fix"], "Fix")


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[str], None]]:
    """Yields a function to call as each piece of work begins."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as display:
        task = display.add_task("", total=total)
        begun = 0

        def begin(label: str) -> None:
            nonlocal begun
            display.update(task, description=plain(label), completed=begun)
            begun += 1
            if not console.is_terminal and total > 1:
                print(f"[{begun}/{total}] {plain(label)}", file=sys.stderr)

        yield begin
