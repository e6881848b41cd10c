"""Looks for speed cliffs: each pointwise op, reduction and Fourier transform that PyTorch's OpInfo
lists, on a million elements of each floating type. It gives CPU time over stock's, on one thread.
"""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo import core

import samebits
import torch

SIZES = (1024, 1024)
DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
KINDS = (core.UnaryUfuncInfo, core.BinaryUfuncInfo, core.ReductionOpInfo, core.SpectralFuncInfo)
WORST = 6


def calls_in(dtype: torch.dtype) -> Iterator[tuple[str, Callable[[], Any]]]:
    x, y = (torch.rand(SIZES).mul(0.8).add(0.1).to(dtype) for _ in range(2))
    for op in op_db:
        if not isinstance(op, KINDS) or dtype not in op.supported_dtypes("cpu"):
            continue
        low = getattr(op, "domain", (None, None))[0] or 0
        arguments = (x, y) if isinstance(op, core.BinaryUfuncInfo) else (x + max(low, 0),)
        yield op.name, partial(op.op, *arguments)


def seconds(call: Callable[[], Any]) -> float:
    """The best of a few calls, plus 10 microseconds, so that dispatch alone is no cliff."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.05:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times) + 1e-5


def time_all(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Leaves out an op that needs more arguments or a GPU, or that strict mode refuses."""
    times = {}
    for name, call in calls.items():
        try:
            times[name] = seconds(call)
        except (TypeError, RuntimeError, AssertionError):
            continue
    return times


def ratios_in(dtype: torch.dtype) -> dict[str, float]:
    calls = dict(calls_in(dtype))
    samebits.enable(strict=True)
    ours = time_all(calls)
    samebits.disable()
    stock = time_all({name: calls[name] for name in ours})
    return {name: ours[name] / stock[name] for name in stock}


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print(
        "| Type | Ops | Geometric mean | Median | Over 3 | The worst |\n|---|---|---|---|---|---|"
    )
    for dtype in DTYPES:
        ratios = ratios_in(dtype)
        worst = sorted(ratios, key=ratios.__getitem__, reverse=True)[:WORST]
        cells = (
            str(dtype).removeprefix("torch."),
            len(ratios),
            f"{statistics.geometric_mean(ratios.values()):.2f}",
            f"{statistics.median(ratios.values()):.2f}",
            sum(ratio > 3 for ratio in ratios.values()),
            ", ".join(f"`{name}` {ratios[name]:.0f}" for name in worst),
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
