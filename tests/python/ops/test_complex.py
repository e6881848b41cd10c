"""Complex numbers and Fourier transforms: their values, gradients and bits."""

import numpy as np
import pytest
import scipy.fft
from golden import check_golden

import samebits
import torch
from torch import fft


def Z(*sizes, dtype=torch.complex128):
    return torch.randn(sizes, dtype=dtype)


def window(x):
    return torch.hann_window(20, dtype=x.real.dtype, device=x.device)


def spectrogram(x):
    return torch.stft(x.real.flatten(), 20, 5, window=window(x), return_complex=True)


# Each takes two complex tensors of sizes (6, 37).
CASES = {
    "sums": lambda a, b: [a + b, a - b[0], a.add(b, alpha=2 - 1j), 1j - a, a.real + 2j, -a],
    "products": lambda a, b: [a * b, a * b.real, a[:, :1] * b[0], 0.3j * a, a.mul(b[0, 0]).conj()],
    "quotients": lambda a, b: [a / b, a / 3, 1 / b, a.real / b, a.clone().div_(b.imag)],
    "parts": lambda a, b: [a.abs(), a.angle(), a.sgn(), a.conj_physical(), a.conj() * 1],
    "made of parts": lambda a, b: [torch.complex(a.real, b.real[0]), torch.polar(a.abs(), b.real)],
    "functions": lambda a, b: [a.exp(), a.log(), a.sqrt(), *(a**p for p in (2, 3, 0.5, 1.5 - 1j))],
    "reductions": lambda a, b: [a.sum(), a.sum(-1, True), a.mean(0), a.cumsum(-1), a.norm()],
    "matrices": lambda a, b: [a @ b.mH, a @ b[0], a[0].vdot(b[0]), a[:, :, None] @ b[:, None]],
    "inner product": lambda a, b: [torch.tensordot(a, b)],
    "addends": lambda a, b: [a[:, :6].addmm(a, b.T, beta=2j, alpha=-1)],
    "fft": lambda a, b: [fft.fft(a), fft.ifft(a, 64, norm="ortho"), fft.fft(a.real, dim=0)],
    "fftn": lambda a, b: [fft.fft2(a), fft.ifftn(a, (9, 14), (1, 0)), fft.fft2(a.real, (5, 74))],
    "rfft": lambda a, b: [fft.rfft(a.real, n) for n in (1, 2, 15, 37, 74)] + [fft.rfft2(b.real)],
    "irfft": lambda a, b: [fft.irfft(a, n) for n in (1, 2, 15, 37, 74)] + [fft.irfft2(b)],
    "hfft": lambda a, b: [fft.hfft(a), fft.ihfft(a.real), fft.hfft2(a, norm="forward")],
    "stft": lambda a, b: [torch.istft(spectrogram(a) * b[0, 0], 20, 5, window=window(a))],
}


def results_and_gradients(name, a, b):
    leaves = [a.clone().requires_grad_(), b.clone().requires_grad_()]
    results = CASES[name](*leaves)
    loss = sum((result * result.detach().conj()).real.sum() for result in results)
    gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
    return [tensor.detach().resolve_conj() for tensor in (*results, *gradients)]


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.complex64, 1e-5), (torch.complex128, 1e-13)]
)
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_stock_and_gives_golden_bits(name, dtype, tolerance, monkeypatch):
    samebits.enable(strict=True)
    inputs = Z(6, 37, dtype=dtype), Z(6, 37, dtype=dtype)
    ours = results_and_gradients(name, *inputs)
    check_golden(f"complex {name} {dtype}", samebits.fingerprint(ours))
    torch.set_num_threads(3)
    monkeypatch.setenv("SAMEBITS_ISA", "scalar")
    samebits.enable(strict=True)
    assert samebits.status().isa == "scalar"
    turned = results_and_gradients(name, *(x.T.contiguous().T for x in inputs))
    assert samebits.fingerprint(turned) == samebits.fingerprint(ours)
    samebits.disable()
    for found, wanted in zip(ours, results_and_gradients(name, *inputs), strict=True):
        torch.testing.assert_close(found, wanted, rtol=0, atol=tolerance * wanted.abs().max())


def error_of(found, wanted):
    return np.sqrt((abs(found.numpy() - wanted) ** 2).sum() / (abs(wanted) ** 2).sum())


LENGTHS = [*range(1, 68), 77, 121, 243, 400, 961, 1024, 1147, 4099, 8198, 30030, 1 << 16]


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_any_length_is_as_accurate_as_stock(kind):
    torch.manual_seed(0)
    lines = [Z(5, n, dtype=dtype) for n in LENGTHS for dtype in (torch.complex64, torch.complex128)]
    lines = [x.real if kind == "rfft" else x for x in lines]
    wide = np.longdouble if kind == "rfft" else np.clongdouble
    wanted = [getattr(scipy.fft, kind)(x.numpy().astype(wide), x.shape[1]) for x in lines]

    def errors():
        found = [getattr(fft, kind)(x, x.shape[1]) for x in lines]
        return np.array(list(map(error_of, found, wanted)), dtype=float).reshape(-1, 2).T

    stock_single, stock_double = errors()
    samebits.enable(strict=True)
    single, double = errors()
    assert single.max() <= 2**-24
    assert single.mean() < stock_single.mean()
    # Here both round at each pass, and either may be ahead at one length.
    assert all(double <= np.maximum(2 * stock_double, 5 * 2**-53))


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("length", [30, 64, 101, 202])
def test_a_line_has_the_bits_that_it_has_alone(length):
    x = Z(7, length, dtype=torch.complex128)
    for transform, lines in ((fft.fft, x), (fft.rfft, x.real), (fft.irfft, x)):
        alone = torch.stack([transform(line) for line in lines])
        assert samebits.fingerprint(transform(lines)) == samebits.fingerprint(alone)
        assert samebits.fingerprint(transform(lines.T, dim=0).T) == samebits.fingerprint(alone)


@pytest.mark.usefixtures("strict")
def test_exact_cases():
    x = torch.randn(3, 101)
    spectrum = fft.fft(x)
    assert spectrum[:, 0].imag.eq(0).all()
    assert spectrum[:, 1:].equal(spectrum[:, 1:].flip(1).conj())
    assert (spectrum * spectrum.conj()).imag.eq(0).all()
    assert fft.fft(torch.tensor([0.0, 1, 0, 0])).tolist() == [1, -1j, -1, 1j]
    huge = torch.tensor(3e300 + 4e300j, dtype=torch.complex128)
    assert (huge.abs().item(), (huge / huge).item()) == (5e300, 1)
    assert torch.tensor([-4 + 0j, 0j]).sqrt().tolist() == [2j, 0]
    assert torch.tensor([0j, 2j]).bool().tolist() == [False, True]


@pytest.mark.usefixtures("strict")
def test_a_complex_normal_draw_has_unit_variance():
    parts = torch.view_as_real(Z(100_000, dtype=torch.complex64))
    assert parts.var(0).sub(0.5).abs().max() < 0.01
    assert parts.prod(1).mean().abs() < 0.01


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: z + z[:3], "must match the size"),
        (lambda z: z.real.mul_(z), "can't be cast"),
        (lambda z: z[None] @ z[None], "cannot be multiplied"),
        (lambda z: torch.complex(z.real, z.real.float()), "Expected object of scalar type"),
        (lambda z: fft.fft(z, 0), "Invalid number of data points"),
    ],
)
def test_a_wrong_call_raises_pytorchs_error(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(Z(4))
