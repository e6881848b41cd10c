"""Timing work on an accelerator, with stock PyTorch alone."""

import time
from collections.abc import Callable

import torch


def seconds_for(work: Callable[[], object], repeats: int) -> float:
    work()
    torch.accelerator.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    torch.accelerator.synchronize()
    return (time.perf_counter() - start) / repeats
