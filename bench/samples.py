"""What a stream of its own adds to each DataLoader sample. Keep the machine otherwise idle."""

import random
import statistics
import time
from collections.abc import Callable

import numpy as np
from torch.utils.data import DataLoader, Dataset

import samebits
import torch

SAMPLES = 8192
DRAWS: dict[str, Callable[[], object]] = {
    "nothing": lambda: None,
    "random": lambda: random.random(),
    "NumPy": lambda: np.random.rand(),
    "PyTorch": lambda: torch.randint(9, ()),
    "all three": lambda: (random.random(), np.random.rand(), torch.randint(9, ())),
}


class Drawing(Dataset[int]):
    def __init__(self, draw: Callable[[], object]) -> None:
        self._draw = draw

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> int:
        self._draw()
        return index


def microseconds_each(draw: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in DataLoader(Drawing(draw), 64):
        pass
    return (time.perf_counter() - start) / SAMPLES * 1e6


def main() -> None:
    added: dict[str, list[float]] = {name: [] for name in DRAWS}
    for _ in range(9):
        stock = {name: microseconds_each(draw) for name, draw in DRAWS.items()}
        samebits.enable()
        for name, draw in DRAWS.items():
            added[name].append(microseconds_each(draw) - stock[name])
        samebits.disable()
    for name, times in added.items():
        print(f"a sample that draws from {name}: {statistics.median(times):+.1f} µs")


if __name__ == "__main__":
    main()
