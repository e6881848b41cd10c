"""Matrices whose rows and columns have very different units. Each value must be right by itself."""

import mpmath
import pytest

import samebits
import torch


@pytest.fixture(autouse=True, params=[1, 2])
def _each_numerics(request):
    samebits.enable(strict=True, numerics=request.param)


def correlated(size):
    a = torch.randn(size, 3 * size, dtype=torch.float64)
    return a @ a.T / (3 * size)


def graded(a, units):
    units = torch.tensor(units, dtype=torch.float64)
    return a * units * units[:, None]


def exact(solve, a):
    with mpmath.workdps(200):
        return torch.tensor(sorted(map(float, solve(mpmath.matrix(a.tolist())))), dtype=a.dtype)


UNITS = [
    [1e8, 1, 1, 1],
    [1, 1, 1e5, 1, 1],
    [1, 1e-8],
    [1e-9, 1e-6, 1e-3, 1, 1e3, 1e6, 1e9],
    [1e6, 1e-12, 1, 1e6, 1e-12, 1],
]


def assert_diagonalized(a, tolerance):
    values, vectors = torch.linalg.eigh(a)
    expected = exact(lambda a: mpmath.eigsy(a, eigvals_only=True), a)
    torch.testing.assert_close(values, expected, rtol=tolerance, atol=0)
    assert torch.equal(torch.linalg.eigvalsh(a), values)
    torch.testing.assert_close(vectors.T @ vectors, torch.eye(len(a), dtype=a.dtype))
    a, values, vectors = a.double(), values.double(), vectors.double()
    scales = (a.abs() @ vectors.abs() * vectors.abs()).sum(0)
    residuals = (vectors.T @ a @ vectors - values.diag()).abs()
    assert (residuals <= tolerance * scales.maximum(scales[:, None])).all()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-9)])
def test_eigh(dtype, tolerance):
    for units in UNITS:
        definite = correlated(len(units))
        for a in definite, definite - torch.diag(torch.arange(len(units)) % 2 * 4):
            lower = graded(a, units).to(dtype).tril()
            assert_diagonalized(lower + lower.tril(-1).T, tolerance)


def test_a_graded_matrix_leaves_the_rest_of_its_batch_alone():
    units = [1, 1, 1, 1], [1e8, 1, 1, 1], [1, 1, 1e-3, 1], [1e20, 1, 1e-20, 1]
    batch = torch.stack([graded(correlated(4), each) for each in units])
    for solve in torch.linalg.eigh, torch.linalg.svd:
        for a, *results in zip(batch, *solve(batch), strict=True):
            assert samebits.fingerprint(results) == samebits.fingerprint(list(solve(a)))


def test_a_graded_matrix_of_low_rank():
    factor = torch.randn(9, 3, dtype=torch.float64)
    factor[4] = 0
    a = graded(factor @ factor.T, [1e9, 1, 1, 1e-9, 1, 1e4, 1, 1, 1e-4])
    values, vectors = torch.linalg.eigh(a)
    expected = exact(lambda a: mpmath.eigsy(a, eigvals_only=True), a.tril() + a.tril(-1).T)
    torch.testing.assert_close(values, expected, rtol=1e-9, atol=1e-12)
    torch.testing.assert_close(vectors.T @ vectors, torch.eye(9, dtype=torch.float64))


def test_singular_values():
    for units in [*UNITS, [1e20, 1, 1e-20], [1e-30, 1e30, 1, 1]]:
        scales = torch.tensor(units, dtype=torch.float64)
        for a in (correlated(len(units)) * scales, correlated(len(units)) * scales[:, None]):
            expected = exact(lambda a: mpmath.svd_r(a, compute_uv=False), a)
            torch.testing.assert_close(torch.linalg.svdvals(a).flip(0), expected, rtol=1e-9, atol=0)
