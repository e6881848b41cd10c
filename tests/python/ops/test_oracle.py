"""samebits against an oracle that is written from docs/numerics.md and shares no code with it."""

from fractions import Fraction

import numpy as np
import pytest
from oracle.cases import CASES, ONLY_FLOAT32, Draw
from oracle.sums import Sums, fma

import torch

WRONG_ORDERS = [
    *(("sums_of_each_length", Sums(lanes=lanes), torch.bfloat16) for lanes in (16, 64)),
    *(("sums_of_each_length", Sums(block=block), torch.bfloat16) for block in (1024, 4096)),
    *(("matmul_of_each_depth", Sums(run=run), torch.bfloat16) for run in (255, 257)),
    *(("matmul_of_each_depth", Sums(fan_in=count), torch.bfloat16) for count in (15, 17)),
    ("matmul_of_each_depth", Sums(fused=False), torch.float64),
    ("scans", Sums(fan_in=32), torch.bfloat16),
    ("scatters", Sums(run=512), torch.bfloat16),
    ("convolution", Sums(run=270), torch.bfloat16),
    ("convolution", Sums(fused=False), torch.float32),
    ("layer_norm", Sums(fused=False), torch.float64),
    ("layer_norm", Sums(block=4096), torch.bfloat16),
    ("softmax", Sums(block=4096), torch.float32),
    ("average_pooling", Sums(run=512), torch.float64),
    ("attention", Sums(run=128), torch.float32),
]


def comparisons(name, sums, dtype):
    """Each result's name, and whether it has the oracle's bits."""
    draw = Draw(dtype)
    for label, actual, expected in CASES[name](sums, draw):
        if actual.dtype == torch.bfloat16:
            actual, expected = actual.float(), draw.stored(expected)
        actual, expected = actual.detach().numpy(), np.asarray(expected)
        assert (actual.dtype, actual.size) == (expected.dtype, expected.size), label
        yield label, actual.tobytes() == expected.tobytes()


def differing(name, sums, dtype):
    return {(name, label) for label, is_same in comparisons(name, sums, dtype) if not is_same}


# Each test takes all the cases, since enabling samebits costs more than most of them do.
@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_samebits_takes_the_documented_order(dtype):
    names = [name for name in CASES if dtype == torch.float32 or name not in ONLY_FLOAT32]
    assert [result for name in names for result in differing(name, Sums(), dtype)] == []


@pytest.mark.usefixtures("strict")
def test_every_result_would_show_its_terms_reversed():
    for name in CASES:
        results = list(comparisons(name, Sums(backwards=True), torch.float32))
        assert {label for label, is_same in results if not is_same} == dict(results).keys(), name


@pytest.mark.usefixtures("strict")
def test_a_slightly_wrong_order_would_fail():
    unnoticed = [case for case in WRONG_ORDERS if all(same for _, same in comparisons(*case))]
    assert unnoticed == []


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_the_oracles_fma_rounds_once(real):
    random, unit = np.random.default_rng(0), np.finfo(real).eps
    a, b, c = random.standard_normal((3, 600)).astype(real)
    c[:200] = -(a * b)[:200]
    # These products lie just below half a unit of c, where a second rounding sees a tie.
    steps = np.arange(1, 201, dtype=real) * unit
    a[-200:], b[-200:], c[-200:] = 1 + steps, (1 - steps) * unit / 2, 1 + steps
    for *operands, result in zip(a, b, c, fma(a, b, c), strict=True):
        x, y, z = (Fraction(float(operand)) for operand in operands)
        error, *others = (
            abs(Fraction(float(candidate)) - (x * y + z))
            for candidate in (result, *np.nextafter(result, real([-np.inf, np.inf])))
        )
        assert error < min(others) or (error == min(others) and result.tobytes()[0] % 2 == 0)
    assert (fma(a, b, c) != real(np.float64(a) * b + c))[-200:].any()
