"""Sizes that cross the blocks, strips and chains of the tuned paths keep their released bits."""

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


CASES = {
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
        [F.pdist(x[0], p), torch.cdist(x, x[:, :4] + 1, p, "donot_use_mm_for_euclid_dist")]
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
