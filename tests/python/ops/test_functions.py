"""The float64 and special functions against mpmath, and the library against the platform's libm."""

import math
import random
import re
import subprocess
from pathlib import Path

import mpmath as mp
import pytest
from golden import check_golden

import samebits
import torch
from torch import special

POINTS = 150


def between(low, high):
    return lambda draw: draw.uniform(low, high)


def sizes(low, high, signs=(1, -1)):
    """Magnitudes from 2^low to 2^high."""
    return lambda draw: (
        draw.choice(signs) * math.ldexp(draw.uniform(1, 2), draw.randrange(low, high))
    )


def either(*kinds):
    return lambda draw: draw.choice(kinds)(draw)


SMALL = sizes(-60, 0)
USUAL = either(SMALL, between(-3, 3), between(-30, 30))
ANY = either(USUAL, sizes(-1070, 1023))
POSITIVE = either(between(0, 3), sizes(-1070, 1023, [1]))
UNIT = either(SMALL, between(-1, 1), lambda draw: 1 - sizes(-52, -1, [1])(draw))
LARGE = either(USUAL, between(-709, 709))
SHAPE = either(between(0, 3), between(0, 60))

# The function, its exact form, the largest error in ULP, and the arguments.
FUNCTIONS = {
    "exp": (torch.exp, mp.exp, 1, LARGE),
    "exp2": (torch.exp2, lambda x: 2**x, 1, LARGE),
    "expm1": (torch.expm1, mp.expm1, 2, LARGE),
    "log": (torch.log, mp.log, 1, POSITIVE),
    "log2": (torch.log2, lambda x: mp.log(x, 2), 1, POSITIVE),
    "log10": (torch.log10, mp.log10, 1, POSITIVE),
    "log1p": (torch.log1p, mp.log1p, 1, either(UNIT, POSITIVE)),
    "pow": (torch.pow, mp.power, 1, between(0, 9), between(-200, 200)),
    "sin": (torch.sin, mp.sin, 1, ANY),
    "cos": (torch.cos, mp.cos, 1, ANY),
    "tan": (torch.tan, mp.tan, 1, ANY),
    "asin": (torch.asin, mp.asin, 1, UNIT),
    "acos": (torch.acos, mp.acos, 1, UNIT),
    "atan": (torch.atan, mp.atan, 1, ANY),
    "atan2": (torch.atan2, mp.atan2, 1, USUAL, USUAL),
    "hypot": (torch.hypot, mp.hypot, 1, ANY, ANY),
    "sinh": (torch.sinh, mp.sinh, 2, LARGE),
    "cosh": (torch.cosh, mp.cosh, 1, LARGE),
    "tanh": (torch.tanh, mp.tanh, 2, LARGE),
    "asinh": (torch.asinh, mp.asinh, 1, ANY),
    "acosh": (torch.acosh, mp.acosh, 1, lambda draw: 1 + POSITIVE(draw)),
    "atanh": (torch.atanh, mp.atanh, 1, UNIT),
    "sigmoid": (torch.sigmoid, mp.sigmoid, 1, LARGE),
    "erf": (torch.erf, mp.erf, 2, USUAL),
    "erfinv": (torch.erfinv, mp.erfinv, 2, UNIT),
    "erfc": (torch.erfc, mp.erfc, 4, USUAL),
    "erfcx": (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), 4, between(-20, 200)),
    "ndtri": (special.ndtri, lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), 4, sizes(-60, 0, [1])),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), 16, between(-90, 2)),
    "lgamma": (torch.lgamma, mp.loggamma, 2, either(between(2.5, 40), sizes(-99, 99, [1]))),
    "digamma": (torch.digamma, mp.digamma, 16, either(between(0, 1), between(2, 99))),
    "trigamma": (lambda x: x.polygamma(1), lambda x: mp.psi(1, x), 16, SHAPE),
    "zeta": (special.zeta, mp.zeta, 16, between(1, 9), SHAPE),
    "i0e": (special.i0e, lambda x: mp.besseli(0, x) / mp.exp(abs(x)), 32, between(-60, 60)),
    "i1": (special.i1, lambda x: mp.besseli(1, x), 32, between(-60, 60)),
    "igamma": (torch.igamma, lambda a, x: mp.gammainc(a, 0, x, True), 256, SHAPE, SHAPE),
}
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 1e30, -1e30, math.inf, -math.inf, math.nan]


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("points", [POINTS, pytest.param(30 * POINTS, marks=pytest.mark.slow)])
def test_float64_functions_are_within_their_bounds(points):
    errors, results = {}, []
    for name, (function, exact, bound, *kinds) in FUNCTIONS.items():
        draw = random.Random(name)
        rows = [[kind(draw) for kind in kinds] for _ in range(points)]
        results.append(function(*torch.tensor(rows, dtype=torch.float64).T))
        with mp.workprec(160):
            true = [exact(*map(mp.mpf, row)) for row in rows]
            pairs = zip(results[-1].tolist(), true, strict=True)
            ulps = [abs(y - t) / math.ulp(t) for y, t in pairs if y != float(t) or abs(y) < 1e308]
        errors[name] = (round(float(max(ulps)), 2), all(error <= bound for error in ulps))
    print({name: error for name, (error, _) in errors.items()})
    assert {name: error for name, (error, within) in errors.items() if not within} == {}
    check_golden(f"float64 functions at {points} points", samebits.fingerprint(results))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_special_values_are_pytorchs(dtype):
    values = torch.tensor(SPECIAL, dtype=dtype)
    # At these, PyTorch's own results are not the limits of the functions.
    skipped = {"trigamma", "zeta", "igamma"}

    def results():
        return {
            name: function(*[values, values[:, None]][: len(kinds)])
            for name, (function, _, _, *kinds) in FUNCTIONS.items()
            if name not in skipped
        }

    stock = results()
    samebits.enable(strict=True)
    ours = results()
    samebits.disable()
    torch.testing.assert_close(ours, stock, equal_nan=True)
    for name, y in ours.items():
        # PyTorch's odd i1 loses the sign of zero.
        assert name == "i1" or y.signbit()[y == 0].equal(stock[name].signbit()[y == 0]), name


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_trigamma_is_infinite_at_its_poles(dtype):
    poles = torch.tensor([0.0, -0.0, -1, -2, -7, -100], dtype=dtype)
    assert poles.polygamma(1).tolist() == [math.inf] * len(poles)


@pytest.mark.usefixtures("strict")
def test_the_tangent_of_a_scalar_ldexp_keeps_its_type():
    x, exponent, slope = torch.tensor([1.5, 3, 0.25])
    _, tangent = torch.func.jvp(lambda x: x.ldexp(exponent), (x,), (slope,))
    assert (tangent.dtype, tangent.item()) == (torch.float32, 2)


def test_the_library_calls_no_inexact_function_of_libm():
    folder = Path(samebits.__file__).with_name("lib")
    libraries = [folder / "libsamebits_core.so", next(folder.glob("*/libsamebits.so"))]
    imported = subprocess.check_output(["nm", "-D", "--undefined-only", *libraries], text=True)
    names = set(re.findall(r" U (\w+)", imported))
    assert "memcpy" in names
    inexact = (
        r"(a?(sin|cos|tan)h?|sincos|atan2|exp(2|m1)?|log(2|10|1p)?|pow|erfc?|[lt]gamma|hypot)f?"
    )
    assert [name for name in names if re.fullmatch(inexact, name)] == []
