"""Matrix products and convolutions of many shapes, over stock PyTorch's default.

The processes take turns. Keep the machine otherwise idle.
"""

import argparse
import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ratios import SAMEBITS, print_header, print_row, rivals, serve_turns, time_ratio
from torch.nn import functional

import torch

Work = Callable[[], object]

# [batch,] rows, depth, columns; and which operands are stored transposed.
PRODUCTS: dict[str, list[tuple[tuple[int, ...], str]]] = {
    "tiny": [((4, 4, 4), ""), ((16, 16, 16), ""), ((33, 47, 21), "b"), ((64, 64, 64), "")],
    "large": [((1024, 1024, 1024), flipped) for flipped in ("", "a", "b", "ab")],
    "medium": [((200, 300, 250), ""), ((128, 768, 3072), "b"), ((3072, 128, 768), "a")],
    "skinny": [
        ((4, 1024, 1024), ""),
        ((4, 1024, 1024), "b"),
        ((16, 2048, 2048), ""),
        ((16, 2048, 2048), "b"),
        ((8192, 256, 10), "b"),
        ((8192, 10, 256), ""),
        ((2048, 1, 2048), ""),
    ],
    "long": [((16, 100000, 16), "b"), ((64, 65536, 64), "a"), ((3, 500000, 3), "b")],
    "batched": [
        ((4096, 4, 4, 4), ""),
        ((512, 16, 16, 16), ""),
        ((96, 128, 64, 128), "b"),
        ((96, 128, 128, 64), ""),
        ((96, 1, 64, 512), "b"),
    ],
    "vector": [
        ((1, 512, 512), ""),
        ((1, 512, 512), "b"),
        ((1, 4096, 4096), ""),
        ((1, 4096, 4096), "b"),
        ((100000, 16, 1), ""),
        ((1, 1000, 1), ""),
        ((1, 100000, 1), ""),
        ((1, 10000000, 1), ""),
    ],
}
# The input's shape, output channels, the kernel's side, and options.
CONVOLUTIONS: dict[str, tuple[tuple[int, ...], int, int, dict[str, int]]] = {
    "3x3": ((8, 64, 56, 56), 64, 3, {"padding": 1}),
    "3x3, deep": ((8, 512, 7, 7), 512, 3, {"padding": 1}),
    "3x3, one sample": ((1, 128, 28, 28), 128, 3, {"padding": 1}),
    "dilated 1-D": ((32, 64, 1024), 64, 3, {"padding": 8, "dilation": 8}),
    "dilated 2-D": ((4, 128, 33, 33), 128, 3, {"padding": 4, "dilation": 4}),
    "strided 3x3": ((8, 64, 56, 56), 128, 3, {"padding": 1, "stride": 2}),
    "strided 7x7": ((8, 3, 224, 224), 64, 7, {"padding": 3, "stride": 2}),
    "depthwise 3x3": ((8, 144, 56, 56), 144, 3, {"padding": 1, "groups": 144}),
    "depthwise 3x3, strided": ((8, 96, 56, 56), 96, 3, {"padding": 1, "stride": 2, "groups": 96}),
    "depthwise 7x7": ((8, 384, 14, 14), 384, 7, {"padding": 3, "groups": 384}),
    "grouped 3x3": ((8, 256, 28, 28), 256, 3, {"padding": 1, "groups": 32}),
    "1x1, widening": ((8, 24, 56, 56), 144, 1, {}),
    "1x1, narrowing": ((8, 1024, 14, 14), 256, 1, {}),
    "3-D": ((2, 32, 16, 28, 28), 32, 3, {"padding": 1}),
}
CHANNELS_LAST = ["3x3", "strided 7x7", "depthwise 3x3", "1x1, narrowing"]


def matrices(batch: list[int], rows: int, columns: int, transposed: bool) -> torch.Tensor:
    if transposed:
        return torch.randn(*batch, columns, rows).mT
    return torch.randn(*batch, rows, columns)


def product(shape: tuple[int, ...], flipped: str) -> Work:
    *batch, rows, depth, columns = shape
    a = matrices(batch, rows, depth, "a" in flipped)
    b = matrices(batch, depth, columns, "b" in flipped)
    if columns == 1:
        a, b = a.squeeze(0), b.squeeze(1)
    return partial(torch.matmul, a, b)


def convolution(name: str, layout: torch.memory_format, gradients: bool) -> Work:
    shape, outputs, side, options = CONVOLUTIONS[name]
    axes = len(shape) - 2
    convolve: Any = getattr(functional, f"conv{axes}d")
    kernel = (outputs, shape[1] // options.get("groups", 1), *[side] * axes)
    x, w = (torch.randn(s).contiguous(memory_format=layout) for s in (shape, kernel))
    if not gradients:
        return partial(convolve, x, w, **options)
    y = convolve(x.requires_grad_(), w.requires_grad_(), **options)
    return partial(torch.autograd.grad, y, (x, w), torch.randn_like(y), retain_graph=True)


def products() -> Iterator[tuple[str, Callable[[], Work]]]:
    for kind, shapes in PRODUCTS.items():
        for shape, flipped in shapes:
            note = f", {' and '.join(flipped)} transposed" if flipped else ""
            yield f"{kind} {'x'.join(map(str, shape))}{note}", partial(product, shape, flipped)


def convolutions() -> Iterator[tuple[str, Callable[[], Work]]]:
    formats = [(name, name, torch.contiguous_format) for name in CONVOLUTIONS]
    formats += [(f"{name}, channels last", name, torch.channels_last) for name in CHANNELS_LAST]
    for title, name, layout in formats:
        yield f"{title}, forward", partial(convolution, name, layout, False)
        yield f"{title}, gradients", partial(convolution, name, layout, True)


TABLES = {"Product": dict(products()), "Convolution": dict(convolutions())}
CASES = TABLES["Product"] | TABLES["Convolution"]


def report(title: str, names: list[str], rounds: int) -> None:
    results = []
    print_header(title, "Stock, µs", "samebits")
    with rivals([__file__, "--serve"], [*SAMEBITS, __file__, "--serve"]) as race:
        for name in names:
            stock, ours = race(name, rounds)
            results.append(time_ratio(ours, stock))
            microseconds = 1e6 * statistics.median(turn.seconds for turn in stock)
            print_row(name, f"{microseconds:,.1f}", results[-1])
    print_row("geometric mean", "", statistics.geometric_mean(r.median for r in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match it")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve_turns(lambda name: CASES[name](), seconds=0.025)
    for title, cases in TABLES.items():
        if names := [name for name in cases if re.search(options.pattern, name)]:
            report(title, names, options.rounds)


if __name__ == "__main__":
    main()
