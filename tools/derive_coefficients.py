"""Derives the polynomial coefficients of samebits' elementary functions.

Prints src/spec/polynomials.inc, or with --bessel src/spec/bessel_polynomials.inc.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which is close to minimax.
Coefficients are rounded one at a time, lowest first, and the rest refitted to absorb the rounding.
mpmath makes the result the same on every platform.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.dps = 60
NODES = 96
Function = Callable[[mp.mpf], mp.mpf]


def evenly(_: mp.mpf) -> mp.mpf:
    return mp.mpf(1)


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    target: Function
    low: float
    high: float
    degree: int
    weight: Function = evenly
    double: bool = False


def of_root(function: Function) -> Function:
    """Turns an even function of x into a function of x squared."""
    return lambda square: function(mp.sqrt(square))


def erfinv_ratio(w: mp.mpf) -> mp.mpf:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x)


def erfinv_fits(suffix: str, degrees: tuple[int, int], double: bool) -> list[Fit]:
    return [
        Fit(f"erfinv_centre{suffix}", "erfinv(x) / x at t = w - 2.5, where w = -log(1 - x^2) < 5",
            lambda t: erfinv_ratio(t + 2.5), -2.5, 2.5, degrees[0], double=double),
        Fit(f"erfinv_tail{suffix}", "erfinv(x) / x at t = sqrt(w) - 3.5, for 5 <= w < 22",
            lambda t: erfinv_ratio((t + 3.5) ** 2), -1.27, 1.2, degrees[1], double=double),
    ]  # fmt: skip


def below_8(t: mp.mpf) -> mp.mpf:
    return mp.sqrt(32 * (t + 1))


def above_8(t: mp.mpf) -> mp.mpf:
    return mp.sqrt(128 / (t + 1))


def above_2(t: mp.mpf) -> mp.mpf:
    return 4 / (t + 1)


def on_unit(name: str, meaning: str, function: Function, argument: Function, degree: int) -> Fit:
    """A float64 fit of function(argument(t)), for t from -1 to 1."""
    return Fit(name, meaning, lambda t: function(argument(t)), -1, 1, degree, double=True)


def wave_fits(name: str, formula: str, wave: Function, where: str) -> list[Fit]:
    """The slowly varying factor P + i Q of an oscillation, from 8 on."""
    return [
        on_unit(f"{name}_p", f"Re {formula} {where}", lambda x: wave(x).real, above_8, 13),
        on_unit(f"{name}_q", "The imaginary part of the same, times the argument",
                lambda x: wave(x).imag * x, above_8, 13),
    ]  # fmt: skip


def bessel_fits(n: int) -> list[Fit]:
    def y_remainder(x: mp.mpf) -> mp.mpf:
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x / 4) * mp.besselj(n, x) - n / x)) / x**n

    def wave(x: mp.mpf) -> mp.mpc:
        return mp.sqrt(mp.pi * x / 2) * mp.hankel1(n, x) * mp.expj((2 * n + 1) * mp.pi / 4 - x)

    def k_remainder(x: mp.mpf) -> mp.mpf:
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x / 2) * mp.besseli(n, x)) * x**n

    def scaled_k(x: mp.mpf) -> mp.mpf:
        return mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)

    near, far = "at t = x^2 / 32 - 1", "at t = 128 / x^2 - 1"
    over_x, pole, sign = (" / x", " - 1 / x", "-") if n else ("", "", "+")
    return [
        on_unit(f"bessel_j{n}_near", f"J{n}(x){over_x} {near}",
                lambda x: mp.besselj(n, x) / x**n, below_8, 15),
        on_unit(f"bessel_y{n}_near",
                f"(Y{n}(x) - 2 (log(x / 4) J{n}(x){pole}) / pi){over_x} {near}",
                y_remainder, below_8, 15),
        *wave_fits(f"bessel{n}",
                   f"sqrt(pi x / 2) (J{n} + i Y{n}) / exp(i (x - {2 * n + 1} pi / 4))",
                   wave, far),
        on_unit(f"bessel_k{n}_near",
                f"(K{n}(x) {sign} log(x / 2) I{n}(x)){' x' * n} at t = x^2 / 2 - 1",
                k_remainder, lambda t: mp.sqrt(2 * (t + 1)), 10),
        on_unit(f"bessel_k{n}_far", f"K{n}(x) exp(x) sqrt(x) at t = 4 / x - 1",
                scaled_k, above_2, 24),
    ]  # fmt: skip


def airy_fits() -> list[Fit]:
    def argument(z: mp.mpf) -> mp.mpf:
        return mp.cbrt(1.5 * z) ** 2

    def wave(z: mp.mpf) -> mp.mpc:
        x = argument(z)
        both = mp.airyai(-x) - 1j * mp.airybi(-x)
        return mp.sqrt(mp.pi * mp.sqrt(x)) * both * mp.expj(mp.pi / 4 - z)

    def scaled(z: mp.mpf) -> mp.mpf:
        return mp.airyai(argument(z)) * mp.exp(z) * mp.root(argument(z), 4)

    return [
        Fit("airy_left", "Ai(t - 3.5)", lambda t: mp.airyai(t - 3.5), -1.75, 2, 25, double=True),
        Fit("airy_centre", "Ai(t)", mp.airyai, -1.5, 1, 21, double=True),
        Fit("airy_right", "Ai(t + 1.5)", lambda t: mp.airyai(t + 1.5), -0.5, 0.6, 14, double=True),
        on_unit("airy_decay", "Ai(x) exp(z) x^(1/4) at t = 4 / z - 1, where z = 2 x^1.5 / 3",
                scaled, above_2, 24),
        *wave_fits("airy", "sqrt(pi) x^(1/4) (Ai - i Bi)(-x) / exp(i (z - pi / 4))",
                   wave, "at t = 128 / z^2 - 1"),
    ]  # fmt: skip


FITS = [
    Fit("exp_remainder", "(exp(t) - 1 - t) / t^2",
        lambda t: (mp.expm1(t) - t) / t**2, -0.35, 0.35, 5, abs),
    Fit("log_remainder", "(log(1 + t) - t) / t^2",
        lambda t: (mp.log1p(t) - t) / t**2, -0.293, 0.415, 8, abs),
    Fit("tanh_remainder", "(tanh(x) - x) / x^3 at t = x^2",
        of_root(lambda x: (mp.tanh(x) - x) / x**3), 0, 0.5625, 5, abs),
    Fit("erf_remainder", "(erf(x) - x) / x at t = x^2",
        of_root(lambda x: mp.erf(x) / x - 1), 0, 1, 6),
    Fit("log_erfc", "log(erfc(x)) at t = x - 1",
        lambda t: mp.log(mp.erfc(t + 1)), 0, 3, 7, lambda t: mp.erfc(t + 1) ** 0.75),
    *erfinv_fits("", (9, 10), double=False),
    *erfinv_fits("_wide", (12, 15), double=True),
    Fit("exp2_wide", "2^t", lambda t: 2**t, -0.5, 0.5, 9, double=True),
    Fit("log2_wide", "log2((1 + s) / (1 - s)) / s at t = s^2",
        of_root(lambda s: mp.log((1 + s) / (1 - s), 2) / s), 0, 0.0295, 6, double=True),
    Fit("sin_wide", "sin(x) / x at t = x^2", of_root(mp.sinc), 0, 0.62, 5, double=True),
    Fit("cos_wide", "cos(x) at t = x^2", of_root(mp.cos), 0, 0.62, 5, double=True),
    Fit("exp_remainder64", "(exp(t) - 1 - t) / t^2",
        lambda t: (mp.expm1(t) - t) / t**2, -0.35, 0.35, 11, double=True),
    Fit("log_remainder64", "(log((1 + s) / (1 - s)) - 2s - 2s^3 / 3) / s^5 at t = s^2",
        of_root(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), 0, 0.0295, 8, double=True),
    Fit("sin_remainder64", "(sin(x) - x) / x^3 at t = x^2",
        of_root(lambda x: (mp.sin(x) - x) / x**3), 0, 0.62, 6, double=True),
    Fit("cos_remainder64", "(cos(x) - 1 + x^2 / 2) / x^4 at t = x^2",
        of_root(lambda x: (mp.cos(x) - 1 + x**2 / 2) / x**4), 0, 0.62, 6, double=True),
    Fit("atan_remainder64", "(atan(x) - x) / x^3 at t = x^2",
        of_root(lambda x: (mp.atan(x) - x) / x**3), 0, 0.172, 11, double=True),
    Fit("erf_remainder64", "(erf(x) - x) / x at t = x^2",
        of_root(lambda x: mp.erf(x) / x - 1), 0, 1, 12, double=True),
    Fit("scaled_erfc64", "(1 + 2x) exp(x^2) erfc(x) - 1 at t = (x - 4) / (x + 4)",
        lambda t: scaled_erfc(t) - 1, -1, 1, 24, double=True),
]  # fmt: skip
BESSEL_FITS = [*bessel_fits(0), *bessel_fits(1), *airy_fits()]


def solve(fit: Fit) -> list[float]:
    middle, radius = (mp.mpf(fit.high) + fit.low) / 2, (mp.mpf(fit.high) - fit.low) / 2
    nodes = [middle + radius * mp.cospi((i + mp.mpf(0.5)) / NODES) for i in range(NODES)]
    weights = [fit.weight(t) for t in nodes]
    residuals = [fit.target(t) for t in nodes]
    coefficients = []
    for lowest in range(fit.degree + 1):
        powers = range(lowest, fit.degree + 1)
        basis = mp.matrix([[w * t**p for p in powers] for t, w in zip(nodes, weights, strict=True)])
        wanted = mp.matrix([w * r for r, w in zip(residuals, weights, strict=True)])
        exact = mp.lu_solve(basis.T * basis, basis.T * wanted)[0]
        with mp.workprec(53 if fit.double else 24):
            rounded = +exact
        coefficients.append(float(rounded))
        residuals = [r - rounded * t**lowest for r, t in zip(residuals, nodes, strict=True)]
    return coefficients


def literal(value: float, double: bool) -> str:
    mantissa, exponent = value.hex().split("p")
    return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}{'' if double else 'F'}"


def definition(fit: Fit) -> str:
    head = f"template <class V>\nSAMEBITS_INLINE V {fit.name}(V t) {{"
    terms = ",\n".join(f"      {literal(c, fit.double)}" for c in solve(fit))
    return f"// {fit.meaning}\n{head}\n  return horner(t,\n{terms});\n}}\n"


def two_over_pi_table(words: int = 20) -> str:
    with mp.workprec(64 * words + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * words))
    literals = [f"{bits >> 64 * (words - i) & 2**64 - 1:#018x}," for i in range(words + 1)]
    rows = "\n".join("      " + " ".join(literals[i : i + 3]) for i in range(0, words + 1, 3))
    return (
        "// The bits of 2 / pi, 64 at a time. Word 0 is the integer part.\n"
        "SAMEBITS_INLINE uint64_t two_over_pi_word(int64_t word) {\n"
        f"  constexpr uint64_t kWords[] = {{\n{rows}\n  }};\n  return kWords[word];\n}}\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bessel", action="store_true")
    if parser.parse_args().bessel:
        parts = [*map(definition, BESSEL_FITS)]
    else:
        parts = [*map(definition, FITS), two_over_pi_table()]
    print(
        "// Generated by tools/derive_coefficients.py. Coefficients ascend from the constant term."
    )
    print("// clang-format off\n")
    print("\n".join(parts), end="")


if __name__ == "__main__":
    main()
