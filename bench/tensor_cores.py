"""Whether tensor cores add exactly, for operands that are rounded so that no partial sum rounds.

Each run of 256 terms is rounded to multiples of the smallest power of two at which its 2-norm is at
most 4,080 units. By Cauchy-Schwarz, every partial sum of two such runs' products is then an integer
below 2^24, which any adder holds in any order. This needs only stock PyTorch.
"""

import argparse
from collections.abc import Callable

from timing import seconds_for

import torch
from torch import Tensor

RUN = 256
LARGEST_NORM = 4080


def rounded(x: Tensor) -> Tensor:
    """`x` is bfloat16, with whole runs in its last dimension. So is the result, exactly."""
    runs = x.unflatten(-1, (-1, RUN)).float()
    mantissa, exponent = torch.frexp(runs.double().norm(dim=-1, keepdim=True) / LARGEST_NORM)
    exponent = exponent - (mantissa == 0.5).int()
    unit: Tensor = ((exponent.clamp_min(-126) + 127) << 23).view(torch.float32)
    result: Tensor = ((runs / unit).round() * unit).flatten(-2).bfloat16()
    return result


def signs(rows: int) -> Tensor:
    return torch.randint(2, (rows, RUN)) * 2.0 - 1


def beside_a_giant(rows: int) -> Tensor:
    """One product near 2^24, and the others of one unit, which a truncating adder would drop."""
    return signs(rows).scatter(1, torch.randint(RUN, (1,)).expand(rows, 1), 4064.0)


def cancelling_giants(rows: int) -> Tensor:
    x = signs(rows)
    x[:, [0, RUN - 1]] *= 2864
    return x


# Each gives the rows of A, and again the columns of B.
OPERANDS: dict[str, Callable[[int], Tensor]] = {
    "normal": lambda rows: torch.randn(rows, RUN),
    "widely scaled": lambda rows: (
        torch.randn(rows, RUN) * 2.0 ** torch.randint(-12, 12, (rows, RUN))
    ),
    "all near the limit": lambda rows: 255.0 - torch.randint(2, (rows, RUN)),
    "beside a giant": beside_a_giant,
    "cancelling giants": cancelling_giants,
}


def product(a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a, b.T, out_dtype=torch.float32)


def inexact_outputs(a: Tensor, b: Tensor) -> int:
    return int((product(a.cuda(), b.cuda()).cpu().double() != a.double() @ b.double().T).sum())


def check(sizes: list[int]) -> bool:
    """cuBLAS chooses its kernel by the size."""
    print("outputs that differ from the float64 product's")
    wrong = 0
    for name, make in OPERANDS.items():
        pairs = [make(2 * rows).bfloat16().chunk(2) for rows in sizes]
        plain = sum(inexact_outputs(a, b) for a, b in pairs)
        prepared = sum(inexact_outputs(rounded(a), rounded(b)) for a, b in pairs)
        total = sum(rows * rows for rows in sizes)
        print(f"  {name}: {prepared} of {total} with rounded operands, {plain} with plain ones")
        wrong += prepared
    return wrong == 0


def time_rounding(size: int, repeats: int) -> None:
    a, b = torch.randn(2, size, size, device="cuda").bfloat16()
    multiplying = seconds_for(lambda: product(a, b), repeats)
    rounding = seconds_for(lambda: (rounded(a), rounded(b)), repeats)
    copying = seconds_for(lambda: (a.clone(), b.clone()), repeats)
    print(
        f"at size {size}, the product takes {1000 * multiplying:.3f} ms. Rounding both operands "
        f"takes {rounding / multiplying:.2f} times that in PyTorch's ops, and could take "
        f"{copying / multiplying:.2f} in one pass, as a copy does"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only see that everything runs")
    small = parser.parse_args().small
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    holds = check([8, 32] if small else [1, 8, 64, 512, 2048])
    print("rounded operands gave", "only exact sums" if holds else "inexact sums")
    for size in [RUN] if small else [1024, 4096, 8192]:
        time_rounding(size, 1 if small else 20)


if __name__ == "__main__":
    main()
