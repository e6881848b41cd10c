"""What computes nothing keeps the verdict, and what looks like it but computes does not."""

import pytest
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.special import bessel_j1

import samebits
import torch
from torch import nn

aten = torch.ops.aten


def reported():
    return [finding.op for finding in samebits.status().findings]


class Unported(nn.Module):
    def forward(self, x):
        return torch.fft.rfft(bessel_j1(x)).abs() + torch.kaiser_window(3)


@pytest.mark.usefixtures("strict")
def test_fake_tensors_compute_nothing():
    with FakeTensorMode(), enable_python_dispatcher():
        result = Unported()(nn.Linear(3, 4)(torch.ones(2, 3)))
    assert result.shape == (2, 3)


@pytest.mark.slow
@pytest.mark.usefixtures("strict")
def test_export_and_symbolic_tracing_compute_nothing():
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GELU(), nn.Flatten(), nn.Linear(16, 4)).eval()
    x = torch.randn(2, 3, 4, 4)
    program = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    assert program.module()(x).equal(model(x))
    torch.export.export(Unported(), (torch.ones(2, 4),)).run_decompositions()
    assert "bessel_j1" in make_fx(Unported(), tracing_mode="symbolic")(torch.ones(2, 4)).code
    with FlopCounterMode(display=False) as counter:
        model[-1](torch.ones(1, 16))
    assert counter.get_total_flops() == 2 * 16 * 4


@pytest.mark.usefixtures("lenient")
def test_real_tensors_are_still_judged_while_tracing_is_on():
    x = torch.randn(100)
    expected = x.exp()
    with enable_python_dispatcher():
        assert x.exp().equal(expected)
        assert torch.ops.prims.exp(x).equal(expected)
        assert reported() == []
        torch.ops.prims.bessel_j1(x)
    assert reported() == ["aten::special_bessel_j1"]


@pytest.mark.usefixtures("lenient")
def test_a_third_partys_composite_is_reported_only_on_real_tensors():
    with torch.library._scoped_library("traced", "DEF") as library:
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: x + x, "CompositeImplicitAutograd")
        with FakeTensorMode():
            fake = torch.ops.traced.twice(torch.ones(2))
        torch.ops.traced.twice(fake)
        torch.ops.traced.twice(torch.ones(2, device="meta"))
        assert reported() == []
        torch.ops.traced.twice(torch.ones(2))
    assert reported() == ["traced::twice"]


@pytest.mark.usefixtures("lenient")
@pytest.mark.parametrize(
    ("schema", "arguments", "result", "is_reported"),
    [
        ("() -> bool", (), True, False),
        ("(str name, int[] sizes, Device? device) -> int", ("a", [1], None), 1, False),
        ("(str message) -> ()", ("a",), None, False),
        ("(int n) -> float", (1,), 0.5, True),
        ("(float x) -> int", (0.5,), 1, True),
        ("(int n) -> Tensor[]", (0,), [], True),
        ("(Tensor? x) -> bool", (None,), True, True),
    ],
)
def test_an_op_without_tensors_or_floats_is_exact(schema, arguments, result, is_reported):
    with torch.library._scoped_library("plain", "DEF") as library:
        library.define(f"op{schema}")
        library.impl("op", lambda *_: result, "CompositeExplicitAutograd")
        assert torch.ops.plain.op(*arguments) == result
    assert reported() == ["plain::op"] * is_reported
