"""What numerics 2 changes, timed over numerics 1 and over stock PyTorch's default.

The processes take turns. Keep the machine otherwise idle.
"""

import argparse
import re
import statistics
from collections.abc import Callable
from functools import partial

from models import STEPS, Step
from ratios import SAMEBITS, print_header, print_row, rivals, serve_turns, time_ratio
from torch.nn import functional

import torch


def attention(length: int, documents: int | None) -> Step:
    """Both passes, causal, for eight heads. Without documents there is no mask."""
    inputs = q, k, v = [torch.randn(1, 8, length, 64, requires_grad=True) for _ in "qkv"]
    mask = None
    if documents is not None:
        one = torch.ones(length // documents, length // documents, dtype=torch.bool).tril()
        mask = torch.block_diag(*[one] * documents)

    def both_passes() -> object:
        out = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        return torch.autograd.grad(out, inputs, out)

    return both_passes


def on_random(solve: Callable[[torch.Tensor], object], *shape: int) -> Step:
    return partial(solve, torch.randn(shape))


CASES: dict[str, Callable[[], Step]] = {
    "transformer step": STEPS["transformer"],
    "distilgpt2 decoding": STEPS["distilgpt2_decoding"],
    "causal attention, 256": partial(attention, 256, None),
    "causal attention, 2048": partial(attention, 2048, None),
    "8 documents in 2048": partial(attention, 2048, 8),
    **{f"eigh {n}": partial(on_random, torch.linalg.eigh, n, n) for n in (32, 256, 768)},
    **{f"svd {n}": partial(on_random, torch.linalg.svd, n, n) for n in (32, 256, 768)},
    "svd 2000 by 64": partial(on_random, partial(torch.linalg.svd, full_matrices=False), 2000, 64),
    "bernoulli": partial(on_random, lambda x: x.bernoulli_(0.3), 1 << 20),
    "exponential": partial(on_random, torch.Tensor.exponential_, 1 << 20),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match it")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve_turns(lambda name: CASES[name](), seconds=0.1)
    serve = [__file__, "--serve"]
    print_header("Work", "Numerics 1, ms", "Numerics 2, ms", "2 over 1", "2 over stock")
    with rivals(serve, *([*SAMEBITS, "--numerics", version, *serve] for version in "12")) as race:
        for name in filter(re.compile(options.pattern).search, CASES):
            stock, first, second = race(name, options.rounds)
            times = (1e3 * statistics.median(t.seconds for t in turns) for turns in (first, second))
            print_row(name, *times, time_ratio(second, first), time_ratio(second, stock))


if __name__ == "__main__":
    main()
