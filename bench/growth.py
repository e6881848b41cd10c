"""How a layer's time and memory grow on samebits at ten times the batch or the length.

The memory is what a forward and backward pass, with its inputs, adds to the process's peak.
"""

import json
import resource
import sys
from collections.abc import Callable

from ratios import SAMEBITS, child_result, median_seconds, print_header, print_row, ratio

import torch
from torch import Tensor, nn


def attend(x: Tensor) -> Tensor:
    return nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)


def recur(x: Tensor) -> Tensor:
    states: Tensor = LSTM(x)[0]
    return states


LSTM = nn.LSTM(128, 128)
CONVOLUTION = nn.Conv2d(32, 32, 5, padding=2)
# The layer, its input's shape, the dimension that grows, and how the arithmetic grows with it.
CASES: dict[str, tuple[Callable[[Tensor], Tensor], list[int], int, int]] = {
    "convolution, batch": (CONVOLUTION, [16, 32, 64, 64], 0, 10),
    "dilated convolution, length": (nn.Conv1d(64, 64, 3, dilation=4), [4, 64, 8192], 2, 10),
    "attention, batch": (attend, [8, 8, 256, 64], 0, 10),
    "attention, length": (attend, [1, 8, 1024, 64], 2, 100),
    "LSTM, length": (recur, [200, 32, 128], 0, 10),
    "layer norm, batch": (nn.LayerNorm(1024), [8192, 1024], 0, 10),
}


def measure(name: str, factor: int) -> None:
    layer, shape, dim, _ = CASES[name]

    def step(x: Tensor) -> None:
        y = layer(x)
        y.backward(y.detach())
        x.grad = None

    def grown(size: int) -> Tensor:
        return torch.randn([*shape[:dim], size, *shape[dim + 1 :]], requires_grad=True)

    def peak() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    step(grown(shape[dim] // 8))  # loads the code
    before = peak()
    x = grown(shape[dim] * factor)
    print(json.dumps([median_seconds(lambda: step(x), calls=3), peak() - before]))


def main() -> None:
    print_header("At ten times the size", "Arithmetic", "Time", "Memory")
    for name, (*_, arithmetic) in CASES.items():
        runs = [[child_result(*SAMEBITS, __file__, name, n) for n in ("10", "1")] for _ in range(3)]
        growth = (ratio((r[0][k] for r in runs), (r[1][k] for r in runs)) for k in (0, 1))
        print_row(name, arithmetic, *(f"{g.median:.1f}" for g in growth))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1], int(sys.argv[2]))
    else:
        main()
