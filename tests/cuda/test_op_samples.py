"""PyTorch's own op samples: whatever is portable on the CPU has the same bits on a GPU."""

import itertools
import warnings

import pytest
from torch.utils._pytree import tree_leaves, tree_map

import samebits
import torch
from samebits._torch import _native

# Their results are memory that was never written, or a function of the strides.
UNDEFINED = ("empty", "new_empty", "resize_", "as_strided")
# PyTorch wants some of their arguments on the CPU.
KEEPS_INTEGERS = ("tensor_split",)


def results_on(device, op, sample):
    def moved(value):
        if isinstance(value, str | torch.device) and str(value) == "cpu":
            return device
        if not isinstance(value, torch.Tensor):
            return value
        if op.name in KEEPS_INTEGERS and not value.is_floating_point():
            return value
        return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)

    first, args, kwargs = tree_map(moved, (sample.input, list(sample.args), sample.kwargs))
    _native.enable(1, "portable", True)
    results = tree_leaves(op(first, *args, **kwargs))
    results = [torch.as_tensor(r) for r in results if isinstance(r, torch.Tensor | int | float)]
    inputs = [x for x in tree_leaves((first, args, kwargs)) if getattr(x, "requires_grad", False)]
    outputs = [y for y in results if y.requires_grad and y.layout == torch.strided]
    if inputs and outputs:
        slopes = [(torch.arange(y.numel()) % 5 - 1).view(y.shape).to(y) for y in outputs]
        gradients = torch.autograd.grad(outputs, inputs, slopes, allow_unused=True)
        results += [gradient for gradient in gradients if gradient is not None]
    return results


def samples_of(op, dtype, most):
    _native.enable(0, "portable", False)
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = list(itertools.islice(op.sample_inputs("cpu", dtype, differentiable), 60))
    return samples[:: -max(-(-len(samples) // most), 1)]


def compare(op, sample, gpu):
    """None if the CPU's call is not portable, or the GPU has no such tensors. Else the problem."""
    try:
        expected = results_on(torch.device("cpu"), op, sample)
    except Exception:
        return None
    tensors = [x for x in tree_leaves((sample.input, sample.args)) if isinstance(x, torch.Tensor)]
    if gpu.type != "cuda" and any(x.layout != torch.strided for x in tensors + expected):
        return None
    try:
        actual = results_on(gpu, op, sample)
    except Exception as error:
        return f"{error!r:.200}"
    return "" if samebits.fingerprint(actual) == samebits.fingerprint(expected) else "other bits"


def entries(dtype):
    _native.enable(0, "portable", False)  # the import asks oneDNN what the CPU has
    from torch.testing._internal.common_methods_invocations import op_db

    return [
        op
        for op in op_db
        if dtype in op.supported_dtypes("cpu") & op.supported_dtypes("cuda")
        and not op.name.startswith(UNDEFINED)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "most", "at_least"),
    [
        (torch.float32, 2, 1100),
        (torch.float32, 20, 3000),
        (torch.float64, 5, 1500),
        (torch.bfloat16, 5, 1500),
        (torch.int64, 5, 800),
    ],
    ids=str,
)
def test_portable_calls_have_the_cpus_bits(dtype, most, at_least, gpu):
    pytest.importorskip("expecttest")
    warnings.simplefilter("ignore")
    found = [
        (op.full_name, compare(op, sample, gpu))
        for op in entries(dtype)
        for sample in samples_of(op, dtype, most)
    ]
    assert {name: problem for name, problem in found if problem} == {}
    assert sum(problem == "" for _, problem in found) >= at_least
