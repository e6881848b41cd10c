"""What computes nothing keeps the verdict, and what looks like it but computes does not."""

import pytest
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode

import samebits
import torch
from torch import nn

aten = torch.ops.aten


def reported():
    return [finding.op for finding in samebits.status().findings]


class Unported(nn.Module):
    def forward(self, x):
        return torch.fft.rfft(x).acos().abs() + torch.kaiser_window(3)


@pytest.mark.usefixtures("strict")
def test_fake_tensors_compute_nothing():
    with FakeTensorMode(), enable_python_dispatcher():
        result = Unported()(nn.Linear(3, 4)(torch.ones(2, 3)))
    assert result.shape == (2, 3)
    with pytest.raises(RuntimeError, match="aten::acos has no samebits kernel"):
        Unported()(torch.ones(2, 4))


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
    assert "acos" in make_fx(Unported(), tracing_mode="symbolic")(torch.ones(2, 4)).code
    with FlopCounterMode(display=False) as counter:
        model[-1](torch.ones(1, 16))
    assert counter.get_total_flops() == 2 * 16 * 4


@pytest.mark.usefixtures("strict")
def test_queries_and_checks_compute_nothing():
    x, mask = torch.ones(1, 2, 3), torch.tensor([[True, False]])
    assert torch._fused_sdp_choice(x[None], x[None], x[None]) >= 0
    assert torch._nested_tensor_from_mask_left_aligned(x, mask)
    assert torch.ops.mkldnn._is_mkldnn_bf16_supported() in (True, False)
    token = aten._functional_assert_async.msg(mask[0, 0], "is false", aten._make_dep_token())
    token = aten._functional_assert_scalar(True, "is false", token)
    token = aten._functional_sym_constrain_range(3, 0, 5, token)
    aten._functional_sym_constrain_range_for_size(3, 0, 5, token)
    aten.sym_constrain_range_for_size(3, min=0, max=5)
    with pytest.raises(RuntimeError, match="Invalid value range"):
        aten.sym_constrain_range(6, min=0, max=5)


@pytest.mark.usefixtures("strict")
def test_the_functional_forms_in_an_exported_graph_are_their_ops():
    x, (weight, bias, mean, variance) = torch.randn(50, 3), torch.rand(4, 3)
    running = [mean.clone(), variance.clone()]
    expected = nn.functional.batch_norm(x, *running, weight, bias, True, 0.1, 1e-5)
    for y, *_, new_mean, new_variance in (
        aten._native_batch_norm_legit_functional(x, weight, bias, mean, variance, True, 0.1, 1e-5),
        aten._batch_norm_with_update_functional(x, weight, bias, mean, variance, 0.1, 1e-5),
    ):
        assert all(map(torch.equal, (y, new_mean, new_variance), (expected, *running)))
    assert aten._reshape_alias_copy(x, [150], [1]).equal(x.flatten())
    torch.manual_seed(0)
    expected = torch.rrelu(x, 0.1, 0.3, True)
    torch.manual_seed(0)
    y, _ = aten.rrelu_with_noise_functional(x, torch.zeros_like(x), 0.1, 0.3, True)
    assert y.equal(expected)


@pytest.mark.slow
@pytest.mark.usefixtures("strict")
def test_a_decomposed_program_trains():
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), torch.randn(2, 3, 5, 5)
    module = torch.export.export(model, (x,)).run_decompositions().module()
    assert module(x).equal(model(x))


@pytest.mark.usefixtures("lenient")
def test_real_tensors_are_still_judged_while_tracing_is_on():
    x = torch.randn(100)
    expected = x.exp()
    with enable_python_dispatcher():
        assert x.exp().equal(expected)
        assert torch.ops.prims.exp(x).equal(expected)
        assert reported() == []
        torch.ops.prims.acos(torch.complex(x, x))
    assert reported() == ["aten::acos"]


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


OLDER_TORCHVISION = """
import samebits, torch
library = torch.library.Library("image", "DEF")
library.define("decode_image(Tensor data, int mode) -> Tensor")
library.impl("decode_image", lambda data, mode: data.clone(), "CompositeImplicitAutograd")
for file in (b"GIF89a", b"RIFF....WEBPVP8L....", b"RIFF....WEBPVP8 ...."):
    torch.ops.image.decode_image(torch.tensor(list(file), dtype=torch.uint8), 0)
    print(samebits.status().verdict)
"""


@pytest.mark.slow
def test_a_decoder_that_is_registered_as_a_composite_is_judged_by_its_file(project):
    assert project.run(OLDER_TORCHVISION).stdout.split() == ["portable", "portable", "unverified"]
