"""torch.compile and TorchScript give the eager bits."""

import pytest
from project import slow

import samebits
import torch
from torch import nn

needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="it was removed")

SCRIPT = """
    import torch, samebits
    from torch import nn

    def bits(wrap):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(40, 50), nn.GELU(), nn.LayerNorm(50), nn.Tanh())
        x = torch.randn(30, 40)
        wrapped = wrap(model, x)
        for _ in range(4):  # TorchScript optimises after a few calls
            wrapped(x).square().sum().backward()
        return samebits.fingerprint(p.grad for p in model.parameters())

    assert bits(lambda model, x: {wrapped}) == bits(lambda model, x: model)
"""


@pytest.mark.parametrize(
    "wrapped",
    [
        "torch.compile(model, fullgraph=True)",
        slow("(torch.compiler.set_stance('default'), torch.compile(model))[1]"),
        pytest.param("torch.jit.script(model)", marks=needs_torchscript),
        pytest.param("torch.jit.trace(model, x)", marks=needs_torchscript),
    ],
)
def test_a_compiled_model_gives_the_eager_bits_and_says_so_once(project, wrapped):
    done = project.run(SCRIPT.format(wrapped=wrapped), "--strict")
    assert done.stderr.count("fusion is off") == 1
    assert "samebits: portable" in done.stderr


def pointwise(x: torch.Tensor) -> torch.Tensor:
    return (x * x + x).tanh().exp() * x + x


@needs_torchscript
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_script_that_ran_before_enable_is_not_left_fused():
    x = torch.randn(1000)
    scripted = torch.jit.script(pointwise)
    for _ in range(4):
        scripted(x)
    samebits.enable(strict=True)
    assert scripted(x).equal(pointwise(x))


@pytest.mark.usefixtures("strict")
def test_a_transformer_at_inference_stays_off_the_fused_path():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    x = torch.randn(3, 5, 16)
    expected = layer(x)
    with torch.inference_mode():
        assert layer(x).equal(expected)


@pytest.mark.usefixtures("strict")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_tracer_behind_onnx_export_records_a_convolution():
    model, x = nn.Conv2d(3, 4, 3), torch.randn(2, 3, 4, 4)
    graph, result = torch.jit._get_trace_graph(model, x)
    assert "aten::_convolution" in [node.kind() for node in graph.nodes()]
    assert result.equal(model(x))
