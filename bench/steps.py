"""A step's time and the peak memory, on samebits and in PyTorch's deterministic mode, over stock
PyTorch's default.

The processes take turns. Keep the machine otherwise idle.
"""

import argparse
import statistics
from pathlib import Path

from chart import draw_chart
from models import STEPS
from ratios import (
    SAMEBITS,
    Ratio,
    Turn,
    print_header,
    print_row,
    rivals,
    serve_turns,
    three_ways,
    time_ratio,
)
from workloads import WORKLOADS

import torch


def memory_ratio(turns: list[Turn], baseline: list[Turn]) -> float:
    return turns[-1].peak_memory / baseline[-1].peak_memory


def compare_with_stock(names: list[str], rounds: int) -> dict[str, tuple[Ratio, Ratio]]:
    times = {}
    print_header("Model", "Stock, ms", "samebits", "Its peak memory", "Deterministic mode")
    for name in names:
        with rivals(*three_ways(__file__)) as race:
            stock, ours, theirs = race(name, rounds)
        times[name] = time_ratio(ours, stock), time_ratio(theirs, stock)
        milliseconds = f"{1e3 * statistics.median(turn.seconds for turn in stock):,.1f}"
        print_row(name, milliseconds, times[name][0], memory_ratio(ours, stock), times[name][1])
    if times.keys() >= WORKLOADS.keys():
        means = [statistics.geometric_mean(times[n][i].median for n in WORKLOADS) for i in (0, 1)]
        print_row(f"geometric mean of the first {len(WORKLOADS)}", "", means[0], "", means[1])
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(STEPS))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--recording", action="store_true", help="recording over plain samebits")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draws the times")
    parser.add_argument("--serve", nargs="?", const="default", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in STEPS]:
        parser.error(f"there is no model {unknown[0]!r}")
    if options.serve:
        if options.serve == "deterministic":
            torch.use_deterministic_algorithms(True)
        torch.manual_seed(0)
        return serve_turns(lambda name: STEPS[name](), seconds=0.2)
    if options.recording:
        return compare_recording(options.names or list(WORKLOADS), options.rounds)
    times = compare_with_stock(options.names or list(STEPS), options.rounds)
    if options.chart:
        draw_chart(times, options.chart)


if __name__ == "__main__":
    main()
