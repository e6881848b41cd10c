"""Results that lie in their type's range, although a step on the way to them may not."""

import math
import statistics
from fractions import Fraction
from itertools import accumulate, product
from operator import mul

import mpmath
import pytest

import samebits
import torch

pytestmark = pytest.mark.usefixtures("strict")

TYPES = [torch.float32, torch.float64]


def rounded(number, dtype):
    if abs(number) > Fraction(torch.finfo(dtype).max):
        return math.inf if number > 0 else -math.inf
    return float(number)


def assert_each_is_close(actual, expected, roundings=64):
    info = torch.finfo(actual.dtype)
    expected = torch.tensor([rounded(x, actual.dtype) for x in expected], dtype=torch.float64)
    tolerance = roundings * info.eps
    torch.testing.assert_close(
        actual.double().flatten(), expected, rtol=tolerance, atol=tolerance * info.tiny
    )


def factors_of(dtype):
    """`step` to the power 200 is out of range."""
    big = torch.finfo(dtype).max ** 0.9
    step = 2.0 if dtype == torch.float32 else 256.0
    return {
        "after a zero": [0] + [step] * 600,
        "zero at the end": [step] * 600 + [0],
        "from low to high": [1 / big] + [1] * 255 + [step] * 200,
        "from high to low": [big] + [1] * 255 + [-1 / step] * 200,
        "out and back": [big, -big, 1 / big, 1 / big, 1 / big, 1 / big, big, big, 3],
        "in alternate lanes": [step**100, step**-100] * 2100,
    }


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_products(dtype):
    for factors in factors_of(dtype).values():
        x = torch.tensor(factors, dtype=dtype)
        expected = list(accumulate(map(Fraction, x.tolist()), mul))
        assert_each_is_close(x.cumprod(0), expected)
        assert_each_is_close(torch.stack([x, x], 1).cumprod(0)[:, 1], expected)
        assert_each_is_close(x.prod(), expected[-1:])
        index = torch.zeros(len(x) - 1, dtype=torch.int64)
        assert_each_is_close(x[:1].scatter_reduce(0, index, x[1:], "prod"), expected[-1:])


def test_a_product_with_special_factors():
    x = torch.tensor([[1e-30, 1e-30, math.inf], [0, 2, math.inf], [1e30, 1e30, math.nan]])
    expected = torch.tensor([math.inf, math.nan, math.nan])
    torch.testing.assert_close(x.cumprod(1)[:, -1], expected, equal_nan=True)
    torch.testing.assert_close(x.prod(1), expected, equal_nan=True)
    assert torch.tensor([-0.0] + [2] * 600).cumprod(0).signbit().all()


def test_a_product_that_fades_keeps_its_roundings():
    x = torch.full((256,), 0.6)
    assert torch.equal(x.cumprod(0), torch.stack(list(accumulate(x, mul))))
    assert x.cumprod(0)[-1] < torch.finfo().tiny


def test_running_sums():
    for dtype in TYPES:
        big = 2.0 ** (math.frexp(torch.finfo(dtype).max)[1] - 1)
        for terms in [big, big, -big, -big, 1], [-big] + [0] * 255 + [big, big, -big]:
            x = torch.tensor(terms, dtype=dtype)
            assert_each_is_close(x.cumsum(0), list(accumulate(map(Fraction, x.tolist()))))


def samples_of(dtype):
    info = torch.finfo(dtype)
    noise = torch.randn(5000, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    return {
        "huge": torch.tensor([1.0, -1, 3], dtype=torch.float64) * info.max**0.52,
        "tiny": torch.tensor([1.0, -1, 3], dtype=torch.float64) * info.tiny**0.66,
        "subnormal squares": noise[:40] * info.tiny**0.56,
        "many huge": noise * info.max**0.49,
        "many tiny": noise * info.tiny,
        "a mean that overflows": (noise[:40] / 50 + 0.8) * info.max,
        "far from zero": 0.7 + noise * info.eps,
        "constant": torch.full((5000,), 0.1, dtype=torch.float64),
    }


@pytest.mark.parametrize(("dtype", "roundings"), [(torch.float32, 64), (torch.float64, 8192)])
def test_variance(dtype, roundings):
    for sample in samples_of(dtype).values():
        x = sample.to(dtype)
        terms = [Fraction(term) for term in x.tolist()]
        deviation, mean = torch.std_mean(x)
        assert_each_is_close(deviation, [Fraction(statistics.stdev(terms))], roundings)
        assert_each_is_close(x.var(correction=0), [statistics.pvariance(terms)], roundings)
        assert_each_is_close(mean, [statistics.mean(terms)], roundings)
        ordinary = torch.randn_like(x)
        assert torch.stack([ordinary, x], 1).std(0).tolist() == [ordinary.std(), deviation]
    assert torch.full((70, 70), 0.1, dtype=dtype)[:, 1:].std() == 0


def test_an_ordinary_variance_keeps_its_formula():
    x = torch.randn(50, 3000) + torch.logspace(-3, 3.5, 50)[:, None]
    squares = torch.linalg.vector_norm(x - x.mean(1, keepdim=True), dim=1)
    assert torch.equal(x.std(1, correction=2999), squares)


def test_the_variance_of_special_values_is_nan():
    x = torch.tensor([[1, math.inf], [math.nan, 1], [math.inf, math.inf]])
    variance, mean = torch.var_mean(x, 1)
    assert variance.isnan().all()
    assert samebits.fingerprint(mean) == samebits.fingerprint(x.mean(1))


def test_the_norm_of_one_element_is_its_magnitude():
    x = torch.tensor([[-1e30], [1e-30], [3e-22], [0], [math.inf]])
    for order in 1, 2, 3, 0.5, -2, math.inf:
        torch.testing.assert_close(x.norm(order, 1), x.abs().flatten(), rtol=1e-5, atol=0)


def test_a_distance_that_underflows_has_no_gradient():
    x = torch.tensor([[1e-35, 2e-35]], requires_grad=True)
    for p in 1.5, 3:
        distance = torch.cdist(x, torch.zeros(1, 2), p)
        assert distance == 0
        assert torch.autograd.grad(distance, x)[0].tolist() == [[0, 0]]


def test_the_upper_gamma_tail_of_a_tiny_shape():
    for a, x in product((1e-30, 1e-12, 1e-8), (1e-30, 0.01, 0.9, 3)):
        for dtype in TYPES:
            arguments = torch.tensor([a, x], dtype=dtype)
            with mpmath.workdps(80):
                expected = mpmath.gammainc(*arguments.tolist(), regularized=True)
            assert_each_is_close(torch.igammac(*arguments), [Fraction(float(expected))], 256)
