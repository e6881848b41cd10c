"""The cases of the rarer ops that PyTorch's own samples do not reach."""

from functools import partial

import mpmath
import pytest
from golden import check_golden
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import samebits
import torch
from torch import linalg, special


@pytest.fixture(autouse=True)
def strict():
    samebits.enable(strict=True)


def R(*sizes):
    return torch.randn(*sizes, dtype=torch.float64)


def scaled_k(order, x):
    return mpmath.besselk(order, x) * mpmath.exp(x)


def wave_size(x):
    return (1 + abs(x)) ** -0.5


# The reference, whether it takes negative arguments, and the size of its waves if it has any.
BESSEL_FUNCTIONS = {
    "bessel_j0": (partial(mpmath.besselj, 0), True, wave_size),
    "bessel_j1": (partial(mpmath.besselj, 1), True, lambda x: min(abs(x), wave_size(x))),
    "bessel_y0": (partial(mpmath.bessely, 0), False, wave_size),
    "bessel_y1": (partial(mpmath.bessely, 1), False, wave_size),
    "modified_bessel_k0": (partial(mpmath.besselk, 0), False, None),
    "modified_bessel_k1": (partial(mpmath.besselk, 1), False, None),
    "scaled_modified_bessel_k0": (partial(scaled_k, 0), False, None),
    "scaled_modified_bessel_k1": (partial(scaled_k, 1), False, None),
    "spherical_bessel_j0": (mpmath.sinc, True, None),
    "airy_ai": (mpmath.airyai, True, lambda x: (x < 0) * 0.5 * (1 + abs(x)) ** -0.25),
}


@pytest.mark.parametrize("name", BESSEL_FUNCTIONS)
def test_bessel_functions_are_accurate_in_every_range(name):
    reference, is_signed, waves = BESSEL_FUNCTIONS[name]
    x = torch.cat([torch.arange(1, 73) / 8, torch.rand(40) * 60, torch.tensor([1e-9, 1e-3, 90])])
    x = torch.cat([x, -x]).double() if is_signed else x.double()
    for point, value in zip(x.tolist(), getattr(special, name)(x).tolist(), strict=True):
        with mpmath.workdps(20):
            exact = reference(mpmath.mpf(point))
        assert abs(value - exact) <= 4e-15 * max(abs(exact), waves(point) if waves else 0), point


@pytest.mark.parametrize("name", BESSEL_FUNCTIONS)
def test_bessel_functions_have_pytorchs_special_values(name):
    x = torch.tensor([0.0, -0.0, -1.0, torch.inf, -torch.inf, torch.nan])
    with samebits.disabled():
        expected = getattr(special, name)(x)
    assert_close(getattr(special, name)(x), expected, equal_nan=True)


POLYNOMIALS = [name for name in dir(special) if "_polynomial_" in name]


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials_of_high_degree(name):
    x = torch.tensor([-1, -0.99, -0.3, 0, 0.4, 0.75, 1, 1.01], dtype=torch.float64).unsqueeze(1)
    degrees = torch.tensor([-1, -0.5, 2.7, 64, 65, 100], dtype=torch.float64)
    with samebits.disabled():
        expected = getattr(special, name)(x, degrees)
    assert_close(getattr(special, name)(x, degrees), expected, rtol=1e-10, atol=1e-11)


def indefinite(*sizes):
    a = R(*sizes, sizes[-1])
    return (a + a.mT) * (1 - torch.eye(sizes[-1]))


@pytest.mark.parametrize("order", [2, 7, 90])
def test_ldl_of_an_indefinite_matrix_is_lapacks(order):
    a, b = indefinite(3, order), R(3, order, 4)
    factors, pivots = linalg.ldl_factor(a)
    assert (pivots < 0).any()
    assert_close(a @ linalg.ldl_solve(factors, pivots, b), b)
    with samebits.disabled():
        assert_close((factors, pivots), tuple(linalg.ldl_factor(a)))


def test_ldl_names_the_first_zero_pivot():
    assert linalg.ldl_factor_ex(torch.tensor([1.0, 0, 0]).diag()).info == 2


def mixed_ranks(rows, columns):
    return torch.stack([R(rows, rank) @ R(rank, columns) for rank in (0, 3, min(rows, columns))])


@pytest.mark.parametrize("driver", [None, "gelsd"])
@pytest.mark.parametrize(("rows", "columns"), [(20, 9), (9, 20)])
def test_least_squares_gives_the_shortest_solution_whatever_the_batch(rows, columns, driver):
    a, b = mixed_ranks(rows, columns), R(3, rows, 2)
    result = linalg.lstsq(a, b, driver=driver)
    assert result.rank.tolist() == [0, 3, 9]
    assert_close(result.solution, linalg.pinv(a) @ b)
    assert torch.equal(result.solution[2], linalg.lstsq(a[2], b[2], driver=driver).solution)


def test_least_squares_of_a_broadcast_matrix_has_one_rank():
    result = linalg.lstsq(R(1, 5, 3), R(4, 5, 2), driver="gelsd")
    assert [tuple(x.shape) for x in result] == [(4, 3, 2), (4, 2), (1,), (1, 3)]


def segment_gradient(values, reduce, slopes):
    x = torch.tensor(values, requires_grad=True)
    y = torch.segment_reduce(x, reduce, lengths=torch.tensor([3, 0, 3]))
    return torch.autograd.grad(y, x, torch.tensor(slopes))[0].tolist()


def test_equal_extremes_of_a_segment_share_a_gradient_of_either_sign():
    gradient = segment_gradient([1.0, 1, 0, 2, 5, 5], "max", [1.0, 7, -1])
    assert gradient == [0.5, 0.5, 0, 0, -0.5, -0.5]


def test_a_zero_factor_of_a_segment_gets_the_product_of_the_others():
    assert segment_gradient([2.0, 0, 3, 0, 5, 0], "prod", [1.0, 1, 1]) == [0, 6, 0, 0, 0, 0]


def reduced_product(reduce, a, b):
    leaves = a.to_sparse_csr().requires_grad_(), b.clone().requires_grad_()
    y = torch.sparse.mm(*leaves, reduce)
    d_a, d_b = torch.autograd.grad(y, leaves, y.detach() + 1)
    return y, d_a.values(), d_b


def with_empty_rows():
    return R(9, 7) * (torch.rand(9, 7) < 0.5) * (torch.arange(9) % 4 > 0).unsqueeze(1)


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax", "amin"])
def test_reduced_sparse_products(reduce):
    a, b = with_empty_rows(), R(7, 5)
    with samebits.disabled():
        expected = reduced_product(reduce, a, b)
    assert_close(reduced_product(reduce, a, b), expected)


@pytest.mark.skipif(not hasattr(torch.ops.aten, "cholesky"), reason="this PyTorch has removed it")
@pytest.mark.parametrize("upper", [False, True])
def test_the_deprecated_cholesky_has_its_successors_bits(upper):
    a = R(2, 40, 40) + 20 * torch.eye(40)
    assert torch.equal(torch.cholesky(a, upper), linalg.cholesky(a, upper=upper))
    with pytest.raises(linalg.LinAlgError, match=r"^cholesky: \(Batch element 0\)"):
        torch.cholesky(-a, upper)


def test_a_histogram_keeps_its_last_edge_and_drops_what_is_outside():
    x = torch.tensor([0, 1, 1.5, 2, 2.5, -1, torch.nan])
    assert torch.histogram(x, 2, range=(0, 2)).hist.tolist() == [1, 3]


def test_every_nan_has_one_hash():
    nan = torch.tensor([torch.nan])
    assert torch.hash_tensor(nan).item() == torch.hash_tensor(-nan).item()


@pytest.mark.parametrize(("threads", "isa"), [(1, "scalar"), (3, "")])
def test_golden_bits(threads, isa, monkeypatch):
    monkeypatch.setenv("SAMEBITS_ISA", isa)
    samebits.disable()
    samebits.enable(strict=True)
    torch.set_num_threads(threads)
    factors = linalg.ldl_factor(indefinite(40))
    lengths = torch.tensor([300, 0, 5, 295])
    results = [
        *(getattr(special, name)(R(50) * 9) for name in BESSEL_FUNCTIONS),
        *(getattr(special, name)(R(50), torch.randint(99, (50,))) for name in POLYNOMIALS),
        linalg.ldl_solve(*factors, R(40, 3)),
        linalg.lstsq(mixed_ranks(20, 9), R(3, 20), driver="gelsd"),
        linalg.lstsq(mixed_ranks(9, 20), R(3, 9)),
        torch.histogramdd(R(900, 2), [3, 4], weight=R(900), density=True),
        *(torch.segment_reduce(R(600, 2), how, lengths=lengths) for how in ("mean", "prod")),
        *(reduced_product(how, with_empty_rows(), R(7, 5)) for how in ("mean", "amax")),
        torch.sparse.sampled_addmm(with_empty_rows().to_sparse_csr(), R(9, 40), R(40, 7)).values(),
    ]
    check_golden("rare ops", samebits.fingerprint(tree_leaves(results)))
