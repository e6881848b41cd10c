"""Sizes that cross the blocks, strips and chains of the tuned paths keep their released bits."""

from functools import partial

import pytest
import torch.nn.functional as F
from golden import check_golden
from torch.utils._pytree import tree_leaves

import samebits
import torch
from torch import linalg


def R(*sizes):
    return torch.randn(*sizes, dtype=torch.float64)


def definite(*sizes):
    a = R(*sizes, sizes[-1])
    return a @ a.mT + torch.eye(sizes[-1])


def with_line(a, index, value):
    a[..., index] = value
    return a


def tied(*sizes):
    x = (R(*sizes) * 3).round()
    x.view(-1)[::97] = torch.nan
    return x


def bags(weight=None, **options):
    offsets, indices = torch.tensor([0, 0, 3, 700, 5000, 5003]), torch.randint(50, (5010,))
    if weight is None:
        return F.embedding_bag(indices, R(50, 45).float(), offsets, **options)
    return F.embedding_bag(indices.clamp_max(9), weight, offsets, **options)


def bag_gradient(**options):
    weight = R(12, 45).float().requires_grad_()
    return torch.autograd.grad(bags(weight, **options), weight, R(6, 45).float())


def sparse(rows, entries):
    places = torch.stack([torch.randint(rows, (entries,)), torch.randint(60, (entries,))])
    return torch.sparse_coo_tensor(places, R(entries), (rows + 1, 60), check_invariants=True)


def triangles(n, columns):
    a, b = definite(2, n), R(2, n, columns)
    return [
        linalg.solve_triangular(a, b, upper=upper, unitriangular=unit)
        for upper in (False, True)
        for unit in (False, True)
    ]


def searches():
    rows = tied(3, 500).sort()[0]
    return [
        torch.searchsorted(sequence, values, right=right)
        for sequence, values in ((rows, tied(3, 40)), (rows[0].half(), tied(2, 40).half()))
        for right in (False, True)
    ]


def extreme_scatters():
    x, index, source = tied(9, 5), torch.randint(9, (300, 5)), R(300, 5).round()
    return [
        *(x.scatter_reduce(0, index, source, name) for name in ("amax", "amin")),
        x.scatter_reduce(0, index[:, :1].expand(-1, 5), source, "amin", include_self=False),
    ]


def with_gradients(function, *inputs):
    leaves = [x.requires_grad_() for x in inputs]
    y = function(*leaves)
    return y, torch.autograd.grad(y, leaves, R(*y.shape).to(y.dtype))


def reflections():
    vectors, tau = torch.geqrf(R(2, 290, 70))
    spoilt = with_line(R(50, 40), 20, torch.nan)
    return [
        linalg.qr(R(45, 100)),
        linalg.qr(R(4200, 6)),
        linalg.qr(spoilt, "complete"),
        linalg.householder_product(vectors, tau[:, :40]),
        *(torch.ormqr(vectors, tau, R(2, 290, 37), transpose=t) for t in (False, True)),
    ]


def orders(x):
    return [
        *(x.sort(dim=dim, descending=down) for dim in (0, 1) for down in (False, True)),
        *(x.topk(k, largest=largest) for k in (1, 30) for largest in (False, True)),
        *(x.kthvalue(k) for k in (1, 700, x.size(1))),
        *(f(x, dim) for f in (torch.median, torch.nanmedian, torch.mode) for dim in (0, 1)),
    ]


def narrow_reductions(x):
    return [
        *(f(x, dim) for f in (torch.sum, torch.mean, torch.nansum, torch.var) for dim in (0, 1)),
        *(linalg.vector_norm(x, p, dim) for p in (0, 1, 2, 3, torch.inf) for dim in (0, 1)),
        x.t()[::2].sum(),
        x.amax(1),
        x.cumsum(1),
    ]


def layer_norms(dtype, parameters):
    def norm(x, weight, bias):
        return F.layer_norm(x, (77,), weight, bias)

    return [
        with_gradients(norm, x.to(dtype), R(77).to(parameters), R(77).to(parameters))
        for x in (R(70, 77), R(77, 9).t())
    ]


def grid_samples():
    shapes = (((2, 19, 9, 8), (2, 30, 20, 2)), ((1, 3, 2, 3, 2), (1, 9, 10, 11, 3)))
    return [
        with_gradients(
            partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=False),
            R(*x).float(),
            R(*grid).float(),
        )
        for x, grid in shapes
        for mode in ("nearest", "bilinear", "bicubic")[: 7 - len(x)]
        for padding in ("zeros", "border", "reflection")
    ]


def resized_images():
    smooth = partial(F.interpolate, size=(37, 50), antialias=True)
    return [
        with_gradients(partial(smooth, mode="bicubic"), with_line(R(1, 3, 90, 131), 7, torch.inf)),
        smooth(torch.randint(256, (1, 3, 90, 131), dtype=torch.uint8), mode="bilinear"),
        F.interpolate(R(1, 2, 5, 6, 7).float(), scale_factor=2.5, mode="trilinear"),
        F.avg_pool2d(R(1, 1, 1100, 1000).float(), 3),
    ]


DIRECT = "donot_use_mm_for_euclid_dist"
SIXTEEN_BITS = (torch.bfloat16, torch.float16)
TYPES = (torch.float32, torch.float64, *SIXTEEN_BITS)
CASES = {
    "reflections": reflections,
    "larger factorisations": lambda: [
        linalg.lu_factor(R(300, 300)),
        linalg.svd(R(600, 37), False),
        linalg.svd(R(300, 3), False),
    ],
    "orders": lambda: [
        *(orders(x.to(dtype)) for x in (R(3, 5000), tied(20, 900)) for dtype in TYPES),
        *(orders(torch.randint(-n, n, (20, 900))) for n in (1, 9, 1 << 62)),
        orders(torch.randint(-99, 99, (20, 900), dtype=torch.int8)),
    ],
    "distinct values": lambda: [
        *(x.unique(return_inverse=True, return_counts=True) for x in (tied(50, 60), R(3000), R(0))),
        *(x.histc(37, -1, 2.5) for x in (tied(900), R(50, 60).float().t(), R(900).half())),
    ],
    "16-bit reductions": lambda: [narrow_reductions(R(70, 4200).to(t)) for t in SIXTEEN_BITS],
    "long products": lambda: [(R(3, 5000) / 50 + 1).to(t).prod(1) for t in TYPES],
    "16-bit layer norms": lambda: [
        layer_norms(t, parameters) for t in SIXTEEN_BITS for parameters in (t, torch.float32)
    ],
    "softmax along any dimension": lambda: [
        with_gradients(partial(f, dim=dim), R(3, 70, 21).to(dtype))
        for f in (torch.softmax, torch.log_softmax)
        for dim in range(3)
        for dtype in TYPES
    ],
    "float64 draws": lambda: [
        torch.rand(1003, dtype=torch.float64),
        *(torch._standard_gamma(x) for x in (R(3000).exp(), R(600).abs() + 1, tied(300))),
    ],
    "gradients of distances": lambda: [
        [
            with_gradients(partial(F.pdist, p=p), R(50, 21).float()),
            with_gradients(
                partial(torch.cdist, p=p, compute_mode=DIRECT), R(2, 3, 5), R(2, 4200, 5)
            ),
        ]
        for p in (1, 2)
    ],
    "ranges": lambda: [
        [torch.linspace(-1, 7.3, 1001, dtype=t), torch.arange(0.1, 9, 0.013, dtype=t)]
        for t in TYPES
    ],
    "runs": lambda: tied(30, 40).unique_consecutive(return_inverse=True, return_counts=True),
    "grid samples": grid_samples,
    "resized images": resized_images,
    "distances to many rows": lambda: [
        [F.pdist(x[0], p), torch.cdist(x, x[:, :21] + 1, p, DIRECT)]
        for x in (R(2, 50, 77).float(), R(2, 35, 1), R(1, 40, 3))
        for p in (1, 2)
    ],
    "cholesky": lambda: [linalg.cholesky(definite(2, n)) for n in (1, 32, 33, 70, 531)],
    "cholesky that fails": lambda: linalg.cholesky_ex(with_line(definite(70), 40, 0), upper=True),
    "triangular solves": lambda: [triangles(33, 4), triangles(70, 19), triangles(290, 9)],
    "lu": lambda: [linalg.lu_factor(R(2, *s)) for s in ((33, 33), (70, 101), (101, 70), (64, 64))],
    "singular lu": lambda: linalg.lu_factor_ex(with_line(with_line(R(71, 71), 3, 0), 40, 0)),
    "inverse": lambda: [linalg.inv(R(2, 70, 70)), linalg.solve(R(50, 50), R(7, 50), left=False)],
    "qr": lambda: [linalg.qr(R(2, 300, 13), "complete"), linalg.qr(R(20, 31))],
    "svd": lambda: [linalg.svd(R(2, 270, 13), False), linalg.svd(R(18, 40))],
    "eigh": lambda: [linalg.eigh(definite(2, n)) for n in (5, 6, 37)],
    "topk": lambda: [
        x.topk(k, dim, largest)
        for x in (R(40, 300), tied(40, 300), torch.randint(1 << 50, (40, 300)))
        for k, dim in ((1, 0), (9, 0), (60, 1))
        for largest in (False, True)
    ],
    "searchsorted": searches,
    "logcumsumexp": lambda: [R(3, 20, 9).logcumsumexp(1), tied(17, 30).float().logcumsumexp(1)],
    "extreme scatters": extreme_scatters,
    "sparse products": lambda: [
        torch.sparse.mm(a, R(60, 37))
        for a in (sparse(3, 14000), sparse(50, 90), sparse(50, 900).coalesce(), sparse(4, 0))
    ],
    "embedding bags": lambda: [
        bags(mode="mean"),
        bags(mode="sum", per_sample_weights=R(5010).float(), include_last_offset=True),
    ],
    "gradients of embedding bags": lambda: [
        bag_gradient(mode="mean"),
        bag_gradient(mode="sum", per_sample_weights=R(5010).float()),
    ],
    "long running sums": lambda: [R(1_100_000).float().cumsum(0), R(5000, 3).cumsum(0)],
    "distances": lambda: [
        [F.pdist(x[0], p), torch.cdist(x, x[:, :4] + 1, p, DIRECT)]
        for x in (R(2, 9, 2), R(2, 10, 77).float(), R(2, 1, 2048))
        for p in (1, 2)
    ],
}


@pytest.mark.parametrize(("threads", "isa"), [(1, "scalar"), (3, "")])
@pytest.mark.parametrize("name", CASES)
def test_gives_the_released_bits(name, threads, isa, monkeypatch):
    monkeypatch.setenv("SAMEBITS_ISA", isa)
    samebits.enable(strict=True)
    torch.set_num_threads(threads)
    check_golden(f"blocked {name}", samebits.fingerprint(tree_leaves(CASES[name]())))
