"""Calls whose bits numerics 2 changes. Each draws its inputs on the default device."""

import torch.nn.functional as F

import torch


def attention(dtype, queries=70, keys=300, **options):
    q, k, v = (
        torch.randn(1, heads, length, 8).to(dtype).requires_grad_()
        for heads, length in ((2, queries), (1, keys), (1, keys))
    )
    if not options:
        place = torch.arange(keys) - 3 * torch.arange(queries)[:, None]
        bias = torch.randn(queries, keys).to(dtype)
        options = {
            "attn_mask": bias.masked_fill((place < 130) | (place > 400), torch.finfo(dtype).min)
        }
    out = F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)
    return [out, *torch.autograd.grad(out, (q, k, v), torch.randn_like(out))]


def graded():
    a = torch.randn(3, 9, 9, dtype=torch.float64)
    a[1] *= torch.logspace(0, -12, 9, dtype=torch.float64)
    return [*torch.linalg.svd(a), *torch.linalg.eigh(a.mT @ a)]


CASES = {
    "attention": lambda: attention(torch.float32),
    "attention in float64": lambda: attention(torch.float64, 20, 170),
    "attention in float16": lambda: attention(torch.float16),
    "attention in bfloat16": lambda: attention(torch.bfloat16),
    "causal attention": lambda: attention(torch.float32, 280, 280, is_causal=True, dropout_p=0.2),
    "svd": lambda: [
        *torch.linalg.svd(torch.randn(2, 40, 17).double()),
        torch.randn(5, 33).svd()[2],
    ],
    "eigh": lambda: list(torch.linalg.eigh(torch.randn(2, 37, 37, dtype=torch.float64), "U")),
    "graded": graded,
    "bernoulli": lambda: [torch.rand(99).half().bernoulli(), torch.empty(99).bernoulli_(0.3)],
    "rare dropout": lambda: F.dropout(torch.ones(50000), 1e-4),
    "tails": lambda: [
        torch.empty(99).exponential_(3),
        torch.empty(99, dtype=torch.float16).exponential_(),
        torch.empty(99).geometric_(0.01),
        torch.empty(99).cauchy_(),
        torch.empty(99).log_normal_(),
    ],
}
