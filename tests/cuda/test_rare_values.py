"""A GPU gives the CPU's bits for rare values. The CPU looks for them first, which a GPU cannot."""

import math
from functools import partial

import torch.nn.functional as F
from test_excluded_keys import EXCLUSIONS, second_order
from test_extreme_draws import COUNT, LOWEST, find
from test_graded_matrices import correlated, graded
from test_overlap import UPDATES, VIEWS
from test_range import factors_of, samples_of

import torch


def test_the_lowest_word(same_bits):
    seed, _ = find(LOWEST)

    def work(device):
        def draws(sampler, dtype, argument):
            fill = getattr(torch.empty(COUNT, dtype=dtype, device=device), sampler)
            return fill(argument, generator=torch.Generator(device).manual_seed(seed))

        rare = torch.tensor(1e-15, dtype=torch.float64, device=device)
        return [
            *(draws("exponential_", dtype, 1) for dtype in (torch.float32, torch.float16)),
            *(draws("bernoulli_", torch.float32, p) for p in (1e-15, rare, rare + 2**-24)),
        ]

    same_bits(work)


def test_steps_beyond_the_range(same_bits):
    lines = [*map(torch.tensor, factors_of(torch.float32).values())]
    lines += [x.float() for x in samples_of(torch.float32).values()]

    def work(device):
        results = []
        for x in (line.to(device) for line in lines):
            index = torch.zeros(len(x), dtype=torch.int64, device=device)
            results += [x.cumprod(0), x.cumsum(0), x.prod(), *torch.std_mean(x)]
            results += [x[:1].scatter_reduce(0, index, x, "prod"), x[:1].norm(3)]
            results += [*torch._foreach_norm([x[:1], x[-1:], x]), x[:3].abs().igammac(x[:1].abs())]
        return results

    same_bits(work)


def test_graded_matrices(same_bits):
    units = [1, 1, 1], [1e8, 1, 1], [1e20, 1, 1e-20]
    batch = torch.stack([graded(correlated(3), each) for each in units])
    same_bits(lambda d: [*torch.linalg.eigh(batch.to(d)), *torch.linalg.svd(batch.to(d))])


def test_excluded_keys(same_bits):
    def work(device):
        results = []
        mask = EXCLUSIONS["a row without keys"]["attn_mask"].to(device)
        attend = partial(F.scaled_dot_product_attention, attn_mask=mask)
        for garbage in 1, math.nan:
            q, k, v = (torch.randn(1, 2, n, 4, dtype=torch.float64) for n in (3, 5, 5))
            k[..., 4, :] = v[..., 3, :] = garbage
            results += second_order(attend, [x.to(device) for x in (q, k, v)])
        return results

    same_bits(work)


def test_overlapping_views(same_bits):
    def work(device):
        results = []
        for name in "add_", "copy_", "_foreach_mul_":
            results.append(torch.randn(8, 100, device=device))
            UPDATES[name](*VIEWS["shifted right"](results[-1]))
        results[0][0].unfold(0, 3, 1).add_(results[1][:3, :98].T)
        return results

    same_bits(work)


def test_a_number_beside_a_16_bit_tie(same_bits):
    def work(device):
        number = 1 + 2**-8 + 2**-40
        x = 1 + torch.arange(-1, 3, device=device).bfloat16() / 128
        return [x == number, x > torch.tensor(number, dtype=torch.float64, device=device)]

    same_bits(work)
