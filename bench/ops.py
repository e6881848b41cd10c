"""Looks for speed cliffs: the calls of op_calls.py in each floating type, as CPU time over stock's
on one thread. It ends by naming the ops with a samebits kernel that none of them reaches.
"""

import argparse
import gc
import os
import statistics
import sys
import time
import warnings
from contextlib import suppress

from op_calls import Work, calls_in

import samebits
import torch
from samebits._torch import _native

DTYPES = ("float32", "float64", "bfloat16", "float16")
# With these, neither side gives memory back to the system, whose page faults would hide the ops.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
# A call that PyTorch lacks for a type, or that strict mode refuses, is left out.
REFUSALS = (TypeError, ValueError, RuntimeError, AssertionError)


def seconds(call: Work) -> float:
    """The best of a few calls, plus 10 microseconds, so that dispatch alone is no cliff."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 0.05):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times) + 1e-5


def ratios_of(calls: dict[str, Work]) -> dict[str, float]:
    gc.freeze()  # or each `enable` would search all of OpInfo
    touched = [torch.ones(1 << 22) for _ in range(32)]
    del touched
    ratios = {}
    for name, call in calls.items():
        with suppress(*REFUSALS):
            samebits.enable(strict=True)
            try:
                ours = seconds(call)
            finally:
                samebits.disable()
            ratios[name] = ours / seconds(call)
    return ratios


def base_name(op: str) -> str:
    return op.removeprefix("aten::").partition(".")[0].removesuffix("_")


def unreached_by(calls: dict[str, Work]) -> list[str]:
    with torch.autograd.profiler.profile() as profile:
        for call in calls.values():
            with suppress(*REFUSALS):
                call()
    defined = {base_name(op) for op, kind in _native.coverage() if kind in ("kernel", "sparse")}
    return sorted(defined - {base_name(event.name) for event in profile.function_events})


def row_for(dtype: str, ratios: dict[str, float], listed: int) -> str:
    worst = sorted(ratios, key=ratios.__getitem__, reverse=True)[:listed]
    cells = (
        dtype,
        len(ratios),
        f"{statistics.geometric_mean(ratios.values()):.2f}",
        ", ".join(f"{quartile:.2f}" for quartile in statistics.quantiles(ratios.values())),
        sum(ratio > 3 for ratio in ratios.values()),
        ", ".join(f"`{name}` {ratios[name]:.1f}" for name in worst),
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--worst", type=int, default=6, help="how many to list for each type")
    options = parser.parse_args()
    if not KEEP_MEMORY.keys() <= os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, os.environ | KEEP_MEMORY)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print("| Type | Calls | Geometric mean | Quartiles | Over 3 | The worst |")
    print("|---|---|---|---|---|---|")
    for dtype in options.dtypes:
        ratios = ratios_of(calls_in(getattr(torch, dtype)))
        print(row_for(dtype, ratios, options.worst), flush=True)
    print("\nNot reached:", ", ".join(unreached_by(calls_in(torch.float32))))


if __name__ == "__main__":
    main()
