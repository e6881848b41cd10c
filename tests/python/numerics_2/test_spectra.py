"""svd and eigh by the QR iteration."""

import pytest

import samebits
import torch

pytestmark = pytest.mark.usefixtures("numerics_2")


def hard_matrices(rows, columns):
    a = torch.randn(rows, columns, dtype=torch.float64)
    steps = torch.arange(rows)[:, None] - torch.arange(columns)
    bidiagonal = a * ((steps == 0) | (steps == -1))
    yield from (a, a * 1e300, a * 1e-300, a * 0, a * 0 + 1, (steps == 0).double())
    yield from (
        a[:, :1] @ a[:1] + a[:, -1:] @ a[-1:],
        a.triu(1),
        bidiagonal,
        bidiagonal * (a > -0.5),
        a.sign(),
    )
    yield 1 / (torch.arange(rows)[:, None] + torch.arange(columns) + 1).double()
    yield (steps.abs() == 1) + (steps == 0) * (torch.arange(columns) - columns // 2).abs().double()


def assert_near(a, b, scale=1):
    torch.testing.assert_close(a / scale, b / scale, rtol=0, atol=3e-13)


def assert_orthonormal(columns):
    assert_near(columns.T @ columns, torch.eye(columns.size(1), dtype=torch.float64))


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 1), (5, 9), (21, 21), (70, 33), (130, 130)])
def test_svd(shape):
    for a in hard_matrices(*shape):
        u, s, vh = torch.linalg.svd(a)
        order = len(s)
        assert_near(u[:, :order] * s @ vh[:order], a, s[0].clamp_min(1e-305))
        assert_orthonormal(u)
        assert_orthonormal(vh.T)
        assert s.equal(s.abs().sort(descending=True).values) and s.equal(torch.linalg.svdvals(a))
        thin = torch.linalg.svd(a, full_matrices=False)
        assert thin.U.equal(u[:, :order]) and thin.Vh.equal(vh[:order])


@pytest.mark.parametrize("order", [1, 2, 3, 21, 130])
def test_eigh(order):
    for a in hard_matrices(order, order):
        values, vectors = torch.linalg.eigh(
            a.masked_fill(a.new_ones(a.shape).triu(1) > 0, torch.nan)
        )
        whole = a.tril() + a.tril(-1).T
        assert_near(vectors * values @ vectors.T, whole, values.abs().max().clamp_min(1e-305))
        assert_orthonormal(vectors)
        assert values.equal(values.sort().values) and values.equal(torch.linalg.eigvalsh(a.T, "U"))


def test_graded_matrices_in_a_batch_of_several_dimensions():
    a = torch.randn(2, 3, 4, 6)
    a[1, 1] *= torch.tensor([1e-12, 1, 1e6, 1])[:, None]
    u, s, vh = torch.linalg.svd(a)
    assert samebits.fingerprint([u[1, 1], s[1, 1], vh[1, 1]]) == samebits.fingerprint(
        list(torch.linalg.svd(a[1, 1]))
    )


def test_gradients():
    a = torch.randn(2, 5, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda a: torch.linalg.svd(a, False).U.abs(), a)
    assert torch.autograd.gradcheck(lambda a: torch.linalg.eigh(a.mT @ a).eigenvectors.abs(), a)


def test_what_is_not_a_finite_matrix_goes_to_pytorch():
    samebits.enable(numerics=2)
    assert torch.linalg.svd(torch.ones(0, 3)).Vh.shape == (3, 3)
    with pytest.raises(torch.linalg.LinAlgError):
        torch.linalg.svd(torch.full((3, 3), torch.nan))
