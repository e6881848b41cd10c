import pytest
from golden import check_golden
from op_cases import CASES, inputs_of, results_of

import samebits
import torch

each_case = pytest.mark.parametrize("name", CASES)
NOT_IN_16_BITS = {"linear algebra", "rare losses"}
# It has another gradient formula for one op of "linear algebra".
ON_2_10 = " on PyTorch 2.10" if torch.__version__ < "2.11" else ""


@each_case
def test_agrees_with_stock_float64(name):
    inputs = inputs_of(name)
    expected = results_of(name, [x.double() for x in inputs])
    samebits.enable(strict=True)
    actual = results_of(name, inputs)
    samebits.disable()
    for ours, exact in zip(actual, expected, strict=True):
        assert ours.dtype == (torch.float32 if exact.is_floating_point() else exact.dtype)
        scale = exact.double().abs().max().item()
        torch.testing.assert_close(ours.double(), exact.double(), rtol=0, atol=4e-6 * scale)


@each_case
@pytest.mark.usefixtures("strict")
def test_gives_golden_bits(name):
    version = ON_2_10 if name == "linear algebra" else ""
    check_golden(name + version, samebits.fingerprint(results_of(name, inputs_of(name))))


def reversed_strides(x):
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


def with_gaps(x):
    return torch.stack([x, x], -1)[..., 0]


@each_case
def test_bits_ignore_layout_threads_instruction_set_and_modes(name, monkeypatch):
    def bits(arrange=torch.clone):
        return samebits.fingerprint(results_of(name, [arrange(x) for x in inputs_of(name)]))

    samebits.enable(strict=True)
    expected = bits()
    assert bits(reversed_strides) == expected
    assert bits(with_gaps) == expected
    torch.set_num_threads(7)
    torch.set_flush_denormal(True)
    torch.use_deterministic_algorithms(True)
    assert bits() == expected
    monkeypatch.setenv("SAMEBITS_ISA", "scalar")
    samebits.enable(strict=True)
    assert samebits.status().isa == "scalar"
    assert bits() == expected


@each_case
@pytest.mark.usefixtures("strict")
def test_inference_gives_the_bits_of_training(name):
    function, _ = CASES[name]
    expected = samebits.fingerprint(function(*[x.requires_grad_() for x in inputs_of(name)]))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert samebits.fingerprint(function(*inputs_of(name))) == expected


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_types_give_golden_bits(dtype):
    """One fingerprint covers all cases. In float64 they also agree with stock PyTorch."""

    def results():
        names = [name for name in CASES if dtype == torch.float64 or name not in NOT_IN_16_BITS]
        return {name: results_of(name, [x.to(dtype) for x in inputs_of(name)]) for name in names}

    samebits.enable(strict=True)
    ours = results()
    # PyTorch's versions differ in the constant of log10's gradient, so each has a fingerprint.
    steady = ours | {"log10": ours["log10"][:1]} if dtype == torch.float64 else ours
    name = f"all in {dtype}{ON_2_10 if 'linear algebra' in ours else ''}"
    check_golden(name, samebits.fingerprint([y for ys in steady.values() for y in ys]))
    samebits.disable()
    if dtype == torch.float64:
        one = torch.ones((), dtype=dtype, requires_grad=True)
        constant = torch.autograd.grad(one.log10(), one)[0].item().hex()
        check_golden(f"log10 in float64, by {constant}", samebits.fingerprint(ours["log10"]))
        stock = results()
        # PyTorch's float64 gradient multiplies by a float32 sixth.
        del ours["hardsigmoid"], stock["hardsigmoid"]
        torch.testing.assert_close(ours, stock, rtol=1e-9, atol=1e-10)  # its trigamma has 9 digits
