"""A query's result depends only on the keys that it may see, in their order."""

import math
import random

import pytest
import torch.nn.functional as F

import samebits
import torch

pytestmark = pytest.mark.usefixtures("numerics_2")

TYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
HEADS, GROUPS, FEATURES = 4, 2, 16


def document(length, dtype):
    """q, k, v and the result's gradient."""
    return [torch.randn(1, n, length, FEATURES).to(dtype) for n in (HEADS, GROUPS, GROUPS, HEADS)]


def attend(q, k, v, d_out, mask=None, **options):
    """As `transformers` does, which repeats grouped heads only where it has a mask."""
    inputs = q, k, v = [x.clone().requires_grad_() for x in (q, k, v)]
    if mask is not None:
        k, v = (x[:, :, None].expand(-1, -1, HEADS // GROUPS, -1, -1).flatten(1, 2) for x in (k, v))
    out = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=mask is None, **options)
    return [out, *torch.autograd.grad(out, inputs, d_out)]


def as_mask(allowed, kind, dtype):
    if kind == "bool":
        return allowed
    excluded = torch.finfo(dtype).min if kind == "lowest" else -math.inf
    return torch.zeros(allowed.shape, dtype=dtype).masked_fill(~allowed, excluded)


def causal(length, window=None):
    allowed = torch.ones(length, length, dtype=torch.bool).tril()
    return allowed if window is None else allowed.triu(1 - window)


def alone(tensors, window):
    if window is None:
        return attend(*tensors, is_causal=True)
    return attend(*tensors, causal(tensors[0].size(2), window))


def keeps_each_documents_bits(seed, dtype):
    """In a row of documents, with padding before, between and after them."""
    draw = random.Random(seed)
    window = draw.choice([None, None, draw.randint(1, 300)])
    lengths = [draw.choice([0, 1, 7, draw.randint(1, 330)]) for _ in range(7)]
    lengths[1] = draw.randint(200, 400)
    parts = [document(length, dtype) for length in lengths]
    blocks = [causal(n, window) & (i % 2 == 1) for i, n in enumerate(lengths)]
    mask = as_mask(torch.block_diag(*blocks), ("bool", "lowest", "infinite")[seed % 3], dtype)
    row = attend(*(torch.cat(tensors, 2) for tensors in zip(*parts, strict=True)), mask)
    results = list(zip(*(x.split(lengths, 2) for x in row), strict=True))
    assert not any(x.any() for padding in results[::2] for x in padding)
    expected = [alone(tensors, window) for tensors in parts[1::2]]
    return samebits.fingerprint(results[1::2]) == samebits.fingerprint(expected)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_padding_packing_and_windows(dtype):
    for seed in range(9):
        assert keeps_each_documents_bits(seed, dtype), seed


def test_numerics_1_does_not_pass_that():
    samebits.enable(numerics=1)
    assert not keeps_each_documents_bits(0, torch.float32)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_chunks_of_queries_with_any_cache(dtype):
    length, window = 620, 290
    q, k, v, _ = document(length, dtype)

    def chunk(first, end, start, stop):
        """The cache holds the keys [start, stop), of which those from `end` on are garbage."""
        cache = [x.masked_fill(torch.arange(length)[:, None] >= end, 99) for x in (k, v)]
        mask = as_mask(causal(length, window)[first:end, start:stop], "lowest", dtype)
        keys, values = (x[:, :, start:stop] for x in cache)
        return F.scaled_dot_product_attention(
            q[:, :, first:end], keys, values, mask, enable_gqa=True
        )

    whole = chunk(0, length, 0, length)
    for first, end in ((0, 1), (1, 200), (200, 555), (555, 558), (600, 601)):
        static, growing, rolling = (0, length), (0, end), (max(first + 1 - window, 0), end)
        for cache in static, growing, rolling:
            assert chunk(first, end, *cache).equal(whole[:, :, first:end]), (first, cache)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_scattered_keys_whose_neighbours_hold_garbage(dtype):
    q, k, v, d_out = document(300, dtype)
    kept = torch.rand(300) < 0.6
    expected = attend(q[:, :, :5], k[:, :, kept], v[:, :, kept], d_out[:, :, :5])
    for garbage in 0, math.nan, math.inf:
        spoilt = (x.masked_fill(~kept[:, None], garbage) for x in (k, v))
        out, d_q, d_k, d_v = attend(
            q[:, :, :5], *spoilt, d_out[:, :, :5], as_mask(kept[None], "lowest", dtype)
        )
        found = [out, d_q, d_k[:, :, kept], d_v[:, :, kept]]
        assert samebits.fingerprint(found) == samebits.fingerprint(expected)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 2e-5), (torch.float64, 1e-13)])
def test_values_and_gradients_agree_with_the_formula(dtype, error):
    q, k, v, d_out = document(700, dtype)
    bias = torch.randn(700, 700, dtype=dtype).masked_fill(~causal(700, 500), -math.inf)
    leaves = [x.double().clone().requires_grad_() for x in (q, k, v, bias)]
    keys, values = (x.repeat_interleave(HEADS // GROUPS, 1) for x in leaves[1:3])
    exact = (leaves[0] @ keys.mT / FEATURES**0.5 + leaves[3]).softmax(-1) @ values
    expected = [exact, *torch.autograd.grad(exact, leaves, d_out.double())]
    inputs = [x.requires_grad_() for x in (q, k, v, bias)]
    out = F.scaled_dot_product_attention(*inputs, enable_gqa=True)
    found = [out, *torch.autograd.grad(out, inputs, d_out)]
    torch.testing.assert_close(found, expected, rtol=error, atol=error, check_dtype=False)


def test_many_faint_keys_beside_one_strong_one_still_count():
    keys = 100000
    bias = torch.full((1, keys), -19.0).index_fill(1, torch.tensor([0]), 0)
    q, k, v = torch.zeros(1, 1, 1), torch.zeros(1, keys, 1), (bias == 0).float().view(1, keys, 1)
    out = F.scaled_dot_product_attention(q, k, v, bias)
    assert out.item() == pytest.approx(1 / (1 + (keys - 1) * math.exp(-19)), rel=3e-7)


def test_the_composed_route_says_that_it_depends_on_padding():
    q, k, v, _ = document(5, torch.float64)
    mask = as_mask(causal(5).tril(-1), "lowest", torch.float64)

    def attention(*inputs):
        return F.scaled_dot_product_attention(*inputs, mask, enable_gqa=True)

    always = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        with pytest.warns(UserWarning, match="depend on padding"):
            composed, _ = torch.func.vjp(attention, q, k, v)
    finally:
        torch.set_warn_always(always)
    torch.testing.assert_close(composed, attention(q, k, v))
