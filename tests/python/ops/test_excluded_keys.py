"""A key that attention excludes adds nothing, whatever K and V hold, on each of its routes."""

import itertools
import math
from functools import partial

import pytest
import torch.nn.functional as F

import samebits
import torch

pytestmark = pytest.mark.usefixtures("strict")

KEPT = torch.arange(5) < 3
EXCLUSIONS = {
    "mask": {"attn_mask": KEPT.expand(3, 5)},
    "bias": {"attn_mask": torch.linspace(0, 1, 15).view(3, 5).masked_fill(~KEPT, -math.inf)},
    "causal": {"is_causal": True},
    "a row without keys": {"attn_mask": torch.ones(3, 5, dtype=torch.bool).tril(-1)},
}


def by_autograd(attend, inputs, create_graph=False):
    inputs = [x.requires_grad_() for x in inputs]
    out = attend(*inputs)
    return [out, *torch.autograd.grad(out.square().sum(), inputs, create_graph=create_graph)]


def second_order(attend, inputs):
    results = by_autograd(attend, inputs, create_graph=True)
    return [*results, *torch.autograd.grad(sum(x.square().sum() for x in results), inputs)]


def by_vjp(attend, inputs):
    out, pull_back = torch.func.vjp(attend, *inputs)
    return [out, *pull_back(out)]


def by_jvp(attend, inputs):
    return list(torch.func.jvp(attend, tuple(inputs), tuple(map(torch.ones_like, inputs))))


def by_vmap(attend, inputs):
    return by_autograd(torch.vmap(attend), [x[None] for x in inputs])


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:`torch.jit.script`")
@pytest.mark.parametrize("route", [by_autograd, second_order, by_vjp, by_jvp, by_vmap])
def test_results_and_gradients_ignore_an_excluded_key(route):
    for options, dtype in itertools.product(EXCLUSIONS.values(), (torch.float32, torch.float64)):
        attend = partial(F.scaled_dot_product_attention, **options)
        q, k, v = (torch.randn(2, 2, length, 4, dtype=dtype) for length in (3, 5, 5))
        expected, *others = (
            route(attend, [q.clone(), *(x.where(KEPT[:, None], garbage) for x in (k, v))])
            for garbage in (0, math.nan, math.inf, -math.inf, torch.finfo(dtype).max)
        )
        torch.testing.assert_close(others, [expected] * len(others), rtol=0, atol=0)


def test_an_included_key_passes_its_special_values_on():
    for spoilt, special in itertools.product((1, 2), (math.nan, math.inf, -math.inf)):
        inputs = torch.randn(3, 1, 2, 6, 4, dtype=torch.float64)
        inputs[spoilt, ..., 3, 1] = special
        out = F.scaled_dot_product_attention(*inputs, is_causal=True)
        for query in range(6):
            q, (k, v) = inputs[0, ..., query, None, :], inputs[1:, ..., : query + 1, :]
            alone = F.scaled_dot_product_attention(q, k, v)
            assert samebits.fingerprint(out[..., query, None, :]) == samebits.fingerprint(alone)
        assert out[..., :3, :].isfinite().all() and not out.isfinite().all()
