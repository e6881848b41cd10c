"""Python's `**` and `math` are correctly rounded, and so optimizers and schedules repeat."""

import cmath
import json
import math
import operator
import os
import pickle
import random
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import mpmath
import pytest

import samebits

# glibc then runs the code that it has for CPUs without a fused multiply-add.
WITHOUT_FMA = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2"}

RANGES = {
    "acos": (-1, 1),
    "acosh": (1, 9),
    "asin": (-1, 1),
    "asinh": (-9, 9),
    "atan": (-9, 9),
    "atanh": (-1, 1),
    "cbrt": (0, 99),
    "cos": (-7, 7),
    "cosh": (-9, 9),
    "erf": (-3, 3),
    "erfc": (-2, 27),
    "exp": (-745, 709),
    "exp2": (-9, 9),
    "expm1": (-2, 2),
    "log": (0, 3),
    "log10": (0, 3),
    "log1p": (-1, 2),
    "log2": (0, 3),
    "sin": (-1e9, 1e9),
    "sinh": (-9, 9),
    "tan": (-7, 7),
    "tanh": (-3, 3),
}
NAMES = [name for name in RANGES if hasattr(math, name)]
EXACT = {"exp2": lambda x: 2**x, "log2": lambda x: mpmath.log(x, 2)}
SAMPLES = [1500, pytest.param(100_000, marks=pytest.mark.slow)]
EDGES = [0.0, 5e-324, 1e-310, 0.5, 1.0, 2.0, 3.0, 710.0, 1075.0, 2e4, 1e308, math.inf, math.nan]
EDGES += [-x for x in EDGES]


def rounded(function, *arguments):
    with mpmath.workprec(160):
        sign, mantissa, exponent, _ = function(*map(mpmath.mpf, arguments))._mpf_
    return float((-1) ** sign * int(mantissa) * Fraction(2) ** exponent)


def result_or_overflow(function, *arguments):
    try:
        return function(*arguments)
    except OverflowError:
        return OverflowError


def misrounded(function, exact, arguments):
    return [
        row
        for row in arguments
        if result_or_overflow(function, *row) != result_or_overflow(rounded, exact, *row)
    ]


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("samples", SAMPLES)
def test_the_functions_of_math_are_correctly_rounded(samples):
    draw = random.Random(0).uniform
    for name in NAMES:
        arguments = [(draw(*RANGES[name]),) for _ in range(samples)]
        exact = EXACT.get(name) or getattr(mpmath, name)
        assert misrounded(getattr(math, name), exact, arguments) == [], name
    points = [(draw(-9, 9), draw(-9, 9)) for _ in range(samples)]
    assert misrounded(math.atan2, mpmath.atan2, points) == []
    assert misrounded(lambda x, y: abs(complex(x, y)), mpmath.hypot, points) == []
    angles = [(x,) for x, _ in points]
    assert misrounded(lambda x: cmath.rect(1, x).imag, mpmath.sin, angles) == []


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("samples", SAMPLES)
def test_powers_are_correctly_rounded(samples):
    draw = random.Random(0).uniform
    arguments = [(0.999, step) for step in range(samples)]
    # Among these are exact results, ties, subnormals and overflows.
    arguments += [(float(base), power) for base in (-3, 2, 10) for power in range(-330, 300)]
    arguments += [(float(base), 3) for base in range(2**18 - 300, 2**18)]
    arguments += [(2, -1074), (0.5, 1075), (64, 1 / 3), (10, -3), (1e-4, -80)]
    for _ in range(samples):
        arguments += [(draw(0, 9), power) for power in (2, 0.5, draw(-2, 2), draw(-90, 90))]
    assert misrounded(operator.pow, operator.pow, arguments) == []
    assert misrounded(math.pow, operator.pow, arguments[:1500]) == []


def outcomes():
    """Of each function at its edges. A finite result's last bits are left out."""
    calls = [(getattr(math, name), x) for name in NAMES for x in EDGES]
    calls += [(function, 1j * x) for function in (cmath.exp, cmath.log) for x in EDGES]
    for function in (operator.pow, math.pow, math.atan2, lambda x, y: abs(complex(x, y))):
        calls += [(function, x, y) for x in EDGES for y in EDGES]
    for function, *arguments in calls:
        try:
            result = function(*arguments)
            yield repr(arguments), type(result), f"{result:.6g}", math.copysign(1, result.real)
        except (ArithmeticError, ValueError) as error:
            yield repr(arguments), repr(error)


def test_special_values_and_exceptions_are_pythons_own():
    stock = list(outcomes())
    samebits.enable(strict=True)
    assert list(outcomes()) == stock


def test_nothing_is_replaced_in_python_and_disable_gives_the_platform_back():
    from math import tanh

    def results():
        return [(tanh(step / 1000), 0.999**step) for step in range(5000)]

    functions, pickled, stock = dict(vars(math)), pickle.dumps(tanh), results()
    exact = [(rounded(mpmath.tanh, i / 1000), rounded(operator.pow, 0.999, i)) for i in range(5000)]
    for _ in range(2):
        samebits.enable(strict=True)
        samebits.enable(strict=True)
        assert results() == exact
        assert (vars(math), pickle.dumps(tanh)) == (functions, pickled)
        samebits.disable()
        assert results() == stock


OTHER_LIBRARIES = """
import ctypes, json, math, sys
sys.path.insert(0, sys.argv[1])
import _libm

# In an executable that is not position-independent, this is the address of its own slot.
others = ctypes.CDLL(None).tanh
others.restype, others.argtypes = ctypes.c_double, [ctypes.c_double]
def results():
    return [[function(i / 100) for i in range(300)] for function in (math.tanh, others)]
before = results()
assert _libm.redirect(math) and not _libm.redirect(json)
print(json.dumps([before, results()]))
"""


@pytest.mark.parametrize(
    "python", [sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)]
)
def test_other_libraries_keep_the_platforms_functions(python, tmp_path):
    if not os.path.exists(python):
        pytest.skip("the system has no Python of this version")
    module = Path(sys.modules["samebits._libm"].__file__)
    (tmp_path / module.name).symlink_to(module)
    output = subprocess.check_output([python, "-I", "-c", OTHER_LIBRARIES, tmp_path])
    (_, others_before), (pythons, others) = json.loads(output)
    assert pythons == [rounded(mpmath.tanh, i / 100) for i in range(300)]
    assert others == others_before


WITHOUT_TORCH = """
import hashlib, math, random, statistics
random.seed(0)
for formula in (
    lambda step: 1 - 0.9999**step,
    lambda step: 0.5 * (1 + math.cos(math.pi * step / 20000)),
    lambda step: math.exp(-step / 777),
    lambda step: random.gauss(0, 1),
    lambda step: math.gamma(step / 200),
    lambda step: statistics.NormalDist().inv_cdf(step / 300000),
):
    print(hashlib.sha256(repr([formula(step) for step in range(1, 20000)]).encode()).hexdigest())
"""


def test_a_script_computes_the_same_numbers_without_fma(project):
    assert project.run(WITHOUT_TORCH).stdout == project.run(WITHOUT_TORCH, **WITHOUT_FMA).stdout


TRAINING = """
import json, math, torch
from torch import optim
from torch.optim import lr_scheduler as schedulers
from samebits import fingerprint

STEPS, results = 4000, {}

def train(kind, **options):
    weight = torch.linspace(-1, 1, 12, dtype=torch.float64).view(3, 4).requires_grad_()
    optimizer, history = kind([weight], **options), []
    def closure():
        weight.grad = weight.detach() * 0.5 + len(history) % 7
        if kind is optim.SparseAdam:
            weight.grad = weight.grad.to_sparse()
        return weight.detach().square().sum()
    for _ in range(STEPS // 4):
        with torch.no_grad():
            weight.frac_().mul_(1e-6)  # or the last bit of an update would be lost in the sum
        optimizer.step(closure)
        history.append(weight.detach().clone())
    return fingerprint(history)

for name, kind in vars(optim).items():
    if isinstance(kind, type) and kind is not optim.Optimizer:
        results[name] = train(kind, **({"max_iter": 2} if kind is optim.LBFGS else {}))
for kind in (optim.Adam, optim.NAdam, optim.RAdam, optim.Adafactor):
    results[f"foreach {kind.__name__}"] = train(kind, foreach=True)

def schedule(make):
    optimizer = optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1, momentum=0.9)
    scheduler, rates = make(optimizer), []
    optimizer.step()
    for _ in range(STEPS):
        scheduler.step()
        rates.append(optimizer.param_groups[0]["lr"])
    assert {type(rate) for rate in rates} == {float}
    return hash(tuple(rates))

import transformers
for name, make in {
    "cosine": lambda o: schedulers.CosineAnnealingLR(o, STEPS),
    "restarts": lambda o: schedulers.CosineAnnealingWarmRestarts(o, 1301, 2),
    "one cycle": lambda o: schedulers.OneCycleLR(o, 1, STEPS + 1),
    "polynomial": lambda o: schedulers.PolynomialLR(o, STEPS, 0.9),
    "cyclic": lambda o: schedulers.CyclicLR(o, 0, 1, mode="exp_range", gamma=0.999),
    "averaging": lambda o: optim.swa_utils.SWALR(o, 0.001, STEPS),
    "own": lambda o: schedulers.LambdaLR(o, lambda step: math.cos(step / STEPS) * 0.999**step),
    "transformers": lambda o: transformers.get_cosine_schedule_with_warmup(o, 0, STEPS),
}.items():
    results[name] = schedule(make)
print(json.dumps(results))
"""


@pytest.mark.slow
def test_every_optimizer_and_schedule_repeats_in_float64_without_fma(project):
    pytest.importorskip("transformers")
    first, second = (project.run(TRAINING, "--strict", **cpu).stdout for cpu in ({}, WITHOUT_FMA))
    assert {"Adam", "SparseAdam", "transformers"} < json.loads(first).keys()
    assert json.loads(first) == json.loads(second)
