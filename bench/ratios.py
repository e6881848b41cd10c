"""What the benchmarks share: timing, child processes, and tables of ratios."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, repeat
from typing import Any, NamedTuple

SAMEBITS = ["-m", "samebits", "run", "--strict"]


class Ratio(NamedTuple):
    median: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f}\N{EN DASH}{self.high:.2f})"


def ratio(tops: Iterable[float], bottoms: Iterable[float]) -> Ratio:
    """The median and quartiles, of measurements that were taken in pairs."""
    ratios = [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    return Ratio(median, low, high)


def median_seconds(work: Callable[[], object], at_least: float = 0, calls: int = 12) -> float:
    """Makes that many calls, and more until `at_least` seconds are over. A third are warm-up."""
    seconds: list[float] = []
    deadline = time.perf_counter() + at_least
    while (start := time.perf_counter()) < deadline or len(seconds) < calls:
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[len(seconds) // 3 :])


def child_result(*arguments: str, environment: dict[str, str] | None = None) -> Any:
    """Runs Python in an empty folder, and reads the JSON on its last line."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


class Turn(NamedTuple):
    seconds: float
    peak_memory: int


def serve_turns(build: Callable[[str], Callable[[], object]], seconds: float) -> None:
    """The side of `rivals` that runs in each child."""
    name, work = None, None
    for line in sys.stdin:
        if work is None or line != name:
            name, work = line, None  # frees the last case first
            work = build(line.strip())
            work()
            work()
        time_of_one = median_seconds(work, at_least=seconds, calls=1)
        time.sleep(0.01)  # OpenMP's threads spin for a while before they yield the cores
        print(json.dumps([time_of_one, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]))
        sys.stdout.flush()


@contextmanager
def rivals(
    *commands: list[str], variables: Sequence[dict[str, str]] = ()
) -> Iterator[Callable[[str, int], list[list[Turn]]]]:
    """Processes that take short turns at a named case, so that a noisy machine slows all alike.

    `variables` adds to the environment of the first so many. It yields a function from the name
    and the number of rounds to each process's turns.
    """

    def turn(child: subprocess.Popen[str], name: str) -> Turn:
        assert child.stdin is not None and child.stdout is not None
        print(name, file=child.stdin, flush=True)
        if answer := child.stdout.readline():
            return Turn(*json.loads(answer))
        errors.seek(0)
        sys.exit(errors.read())

    def race(name: str, rounds: int) -> list[list[Turn]]:
        turns = [[turn(child, name) for child in children] for _ in range(rounds)]
        return [list(own) for own in zip(*turns, strict=True)]

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        errors = stack.enter_context(tempfile.TemporaryFile("a+"))
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        children = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, *words], cwd=folder, env=os.environ | added, text=True, **pipes
                )
            )
            for words, added in zip(commands, chain(variables, repeat({})), strict=False)
        ]
        yield race


def time_ratio(turns: list[Turn], baseline: list[Turn]) -> Ratio:
    return ratio((turn.seconds for turn in turns), (turn.seconds for turn in baseline))


def print_row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
