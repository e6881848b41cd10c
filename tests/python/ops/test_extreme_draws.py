"""Samplers at the words that come once in 2^24 draws, which is every few steps of training."""

import functools
import itertools
import math

import pytest
import torch.nn.functional as F

import torch

pytestmark = pytest.mark.usefixtures("strict")

COUNT = 1 << 14
LOWEST, HIGHEST = 0.0, 1 - 2.0**-24
TYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def seeded(seed):
    return torch.Generator().manual_seed(seed)


@functools.cache
def find(unit):
    """A seed whose float32 uniform draws include `unit`, and its position."""
    for seed in itertools.count():
        positions = torch.rand(COUNT, generator=seeded(seed)).eq(unit).nonzero()
        if len(positions) > 0:
            return seed, positions[0].item()


def draws(sampler, unit, dtype, *arguments):
    return getattr(torch.empty(COUNT, dtype=dtype), sampler)(
        *arguments, generator=seeded(find(unit)[0])
    )


SUPPORTS = {
    "uniform_": ((-3, 5), lambda x: (x >= -3) & (x < 5)),
    "normal_": ((), lambda x: x.abs() < 6.4),
    "log_normal_": ((0, 1), lambda x: (x > 0) & x.isfinite()),
    "exponential_": ((), lambda x: (x > 0) & (x < 17)),
    "geometric_": ((0.3,), lambda x: (x >= 1) & (x < 48)),
    # Its tails are beyond float16, as on stock PyTorch.
    "cauchy_": ((), lambda x: ~x.isnan() if x.dtype == torch.float16 else x.isfinite()),
    "bernoulli_": ((0.5,), lambda x: (x == 0) | (x == 1)),
}


def test_draws_stay_in_their_support():
    for sampler, unit, dtype in itertools.product(SUPPORTS, (LOWEST, HIGHEST), TYPES):
        arguments, is_supported = SUPPORTS[sampler]
        assert is_supported(draws(sampler, unit, dtype, *arguments)).all(), (sampler, unit, dtype)


def test_an_exponential_is_zero_only_at_an_infinite_rate():
    for rate in 1, 0.125, 3:
        expected = -torch.log1p(-draws("uniform_", LOWEST, torch.float32)) / rate
        expected[find(LOWEST)[1]] = 2.0**-25 / rate
        assert torch.equal(draws("exponential_", LOWEST, torch.float32, rate), expected)
    for dtype in TYPES:
        assert draws("exponential_", LOWEST, dtype, torch.finfo(dtype).max).gt(0).all(), dtype
        assert draws("exponential_", LOWEST, dtype, math.inf).eq(0).all(), dtype


def test_gumbel_softmax_is_finite():
    for unit, dtype in itertools.product((LOWEST, HIGHEST), TYPES):
        state = seeded(find(unit)[0]).get_state()
        torch.set_rng_state(state)
        assert unit in torch.rand(COUNT)
        torch.set_rng_state(state)
        assert F.gumbel_softmax(torch.zeros(COUNT // 8, 8, dtype=dtype)).isfinite().all(), dtype


def test_the_lowest_word_hits_a_rare_bernoulli_only_as_often_as_it_should():
    def hits(p, unit):
        by_number = draws("bernoulli_", unit, torch.float32, p)
        by_tensor = draws("bernoulli_", unit, torch.float32, torch.tensor(p, dtype=torch.float64))
        assert torch.equal(by_number, by_tensor)
        return by_number.nonzero().flatten().tolist()

    position = find(LOWEST)[1]
    threshold = draws("uniform_", LOWEST, torch.float64)[position].item() * 2.0**-24
    assert hits(2.0**-24, LOWEST) == hits(threshold * 1.001, LOWEST) == [position]
    assert hits(threshold, LOWEST) == hits(1e-15, LOWEST) == hits(0.0, LOWEST) == []
    assert len(hits(1.0, HIGHEST)) == COUNT
