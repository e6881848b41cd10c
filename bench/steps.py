"""A step's time and the peak memory, on samebits and on each thing that a user could run instead,
over stock PyTorch's default.

Tuned stock has the malloc settings that samebits gives itself, and torch.compile has them too. It
runs only the small workloads, since compiling a published model takes minutes. The processes take
turns. Keep the machine otherwise idle.
"""

import argparse
import statistics
from pathlib import Path

from chart import draw_chart
from models import STEPS, Step, workload
from ratios import (
    SAMEBITS,
    Ratio,
    Turn,
    print_header,
    print_row,
    rivals,
    serve_turns,
    time_ratio,
)
from workloads import WORKLOADS

import torch

KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
STOCK, DETERMINISTIC, TUNED, COMPILED = (
    "stock",
    "deterministic mode",
    "tuned stock",
    "torch.compile",
)
OURS = "samebits"
COLUMNS = (DETERMINISTIC, TUNED, COMPILED, OURS)


def memory_ratio(turns: list[Turn], baseline: list[Turn]) -> float:
    return turns[-1].peak_memory / baseline[-1].peak_memory


def race_all(name: str, rounds: int) -> dict[str, list[Turn]]:
    ways = [way for way in (STOCK, *COLUMNS) if way != COMPILED or name in WORKLOADS]
    commands = [[*(SAMEBITS if way == OURS else []), __file__, "--serve", way] for way in ways]
    variables = [KEEP_MEMORY if way in (TUNED, COMPILED) else {} for way in ways]
    with rivals(*commands, variables=variables) as race:
        return dict(zip(ways, race(name, rounds), strict=True))


def compare_with_stock(names: list[str], rounds: int) -> dict[str, dict[str, Ratio]]:
    times = {}
    print_header("Model", "Stock, ms", *COLUMNS, "Over the fastest rival", "Peak memory")
    for name in names:
        turns = race_all(name, rounds)
        times[name] = {way: time_ratio(turns[way], turns[STOCK]) for way in COLUMNS if way in turns}
        print_row(
            name,
            f"{1e3 * statistics.median(turn.seconds for turn in turns[STOCK]):,.1f}",
            *(times[name][way].median if way in turns else "" for way in COLUMNS[:-1]),
            times[name][OURS],
            max(time_ratio(turns[OURS], turns[way]).median for way in turns if way != OURS),
            memory_ratio(turns[OURS], turns[STOCK]),
        )
    if times.keys() >= WORKLOADS.keys():
        means = [statistics.geometric_mean(times[n][w].median for n in WORKLOADS) for w in COLUMNS]
        print_row(f"geometric mean of the first {len(WORKLOADS)}", "", *means, "", "")
    return times


def compare_recording(names: list[str], rounds: int) -> None:
    options: list[list[str]] = [[], ["--record", "full"], ["--record", "light", "--light"]]
    print_header("Model", "Full", "Its peak memory", "Light")
    for name in names:
        with rivals(*([*SAMEBITS, *words, __file__, "--serve"] for words in options)) as race:
            plain, whole, light = race(name, rounds)
        print_row(
            name, time_ratio(whole, plain), memory_ratio(whole, plain), time_ratio(light, plain)
        )


def serve(way: str) -> None:
    def build(name: str) -> Step:
        return workload(name, compiled=True) if way == COMPILED else STEPS[name]()

    if way == DETERMINISTIC:
        torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    serve_turns(build, seconds=0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(STEPS))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--recording", action="store_true", help="recording over plain samebits")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draws the times")
    parser.add_argument("--serve", nargs="?", const=OURS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in STEPS]:
        parser.error(f"there is no model {unknown[0]!r}")
    if options.serve:
        return serve(options.serve)
    if options.recording:
        return compare_recording(options.names or list(WORKLOADS), options.rounds)
    times = compare_with_stock(options.names or list(STEPS), options.rounds)
    if options.chart:
        draw_chart(times, options.chart)


if __name__ == "__main__":
    main()
