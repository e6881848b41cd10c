"""Runs PyTorch's own op samples on samebits, and prints one JSON line for each call.

A line says whether the call was portable, whether it agreed with stock PyTorch, and has digests of
its inputs and results, forward and backward. Arguments: a dtype, the most samples to take from an
entry, and then any op names to keep to.
"""

import contextlib
import copy
import itertools
import json
import os
import sys
import warnings

from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import samebits
import torch
from samebits._torch import _native

# We seed with 1, and the samples of random ops with 42.
FRESH_STATES = [torch.Generator().manual_seed(seed).get_state() for seed in (1, 42)]
UNINITIALISED = ("empty", "new_empty", "resize_")
# Their results are a function of the strides.
SEE_STRIDES = ("as_strided", "is_contiguous")
TOLERANCES = {torch.float32: 2e-4, torch.float64: 1e-9, torch.bfloat16: 5e-2, torch.float16: 1e-2}


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copy_of(value):
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return value
    storage = value.untyped_storage().clone()
    twin = value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())
    return twin.requires_grad_(value.requires_grad)


def evaluate(function, sample):
    first, args, kwargs = tree_map(copy_of, (sample.input, list(sample.args), sample.kwargs))
    results = tensors_in(tree_map(as_tensor, function(first, *args, **kwargs)))
    inputs = [t for t in tensors_in((first, args, kwargs)) if t.requires_grad and t.is_leaf]
    outputs = [t for t in results if t.requires_grad and t.layout == torch.strided]
    if inputs and outputs:
        slopes = [(torch.arange(t.numel()) % 5 - 1).to(t.dtype).view(t.shape) for t in outputs]
        results += tensors_in(torch.autograd.grad(outputs, inputs, slopes, allow_unused=True))
    return results


def as_tensor(value):
    return torch.tensor(value) if isinstance(value, bool | int | float) else value


def outcome(function, sample):
    try:
        return evaluate(function, sample)
    except Exception as error:
        return error


def disagreement(ours, stock, dtype, random):
    if isinstance(ours, Exception) or isinstance(stock, Exception):
        return "" if type(ours) is type(stock) else f"{ours!r:.200} against {stock!r:.200}"
    shapes = [[(t.shape, t.dtype) for t in results] for results in (ours, stock)]
    if shapes[0] != shapes[1]:
        return f"{shapes[0]} against {shapes[1]}"
    for a, b in [] if random else zip(ours, stock, strict=True):
        tolerance = TOLERANCES.get(dtype, 2e-4) if a.is_floating_point() else 0
        finite = b.to_dense().nan_to_num(0, 0, 0).abs() if tolerance and b.numel() else None
        scale = 1 if finite is None else max(finite.max().item(), 1)
        try:
            torch.testing.assert_close(a, b, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        except AssertionError as error:
            return " ".join(str(error).split())
    return ""


def is_as_accurate(ours, stock, function, sample):
    """Where a sample cancels badly, PyTorch's own result is far from the float64 one too."""
    exact = outcome(function, sample.transform(as_float64))

    def error(results):
        return sum((a - b).abs().sum() for a, b in zip(results, exact, strict=True))

    return not isinstance(exact, Exception) and error(ours) <= 4 * error(stock)


def as_float64(value):
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.detach().double().requires_grad_(value.requires_grad)
    return value


def with_gaps(value):
    """The same values, in reversed dimension order and with every other element unused."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_conj():
        return value
    order = list(reversed(range(value.dim())))
    spread = torch.stack([value.detach().permute(order)] * 2, -1)[..., 0].permute(order)
    return spread.requires_grad_(value.requires_grad)


def depends_on_layout(function, sample, ours):
    spread = copy.copy(sample)
    arguments = (sample.input, list(sample.args), sample.kwargs)
    spread.input, spread.args, spread.kwargs = tree_map(with_gaps, arguments)
    _native.enable(1, "portable", True)
    again = outcome(function, spread)
    if isinstance(again, Exception):
        # Some ops, such as `view`, refuse gaps in PyTorch too.
        with samebits.disabled():
            return not isinstance(outcome(function, spread), Exception)
    return samebits.fingerprint(again) != samebits.fingerprint(ours)


def judge(function, sample, dtype, form):
    _native.enable(1, "portable", True)
    ours = outcome(function, sample)
    if isinstance(ours, RuntimeError) and "strict mode refuses" in str(ours):
        return {"portable": False, "why": str(ours).split(",")[0]}
    random = not any(torch.equal(torch.get_rng_state(), state) for state in FRESH_STATES)
    problem = ""
    if "ONLY_BITS" not in os.environ:
        with samebits.disabled():
            stock = outcome(function, sample)
            problem = disagreement(ours, stock, dtype, random)
            if "not close" in problem and is_as_accurate(ours, stock, function, sample):
                problem = ""
    line = {"portable": True, "problem": problem}
    arguments = tree_leaves((sample.input, sample.args, sample.kwargs))
    inputs = tensors_in(arguments)
    options = [value for value in arguments if isinstance(value, int | float | str)]
    if not isinstance(ours, Exception) and not any(t.is_meta for t in inputs + ours):
        line |= {
            "inputs": f"{samebits.fingerprint(inputs)} {options}",
            "results": samebits.fingerprint(ours),
        }
        if form == "strided" and not problem and depends_on_layout(function, sample, ours):
            line["problem"] = "other strides give other bits"
    return line


def spread_over(samples, most):
    """An even selection from the first 400, which keeps the last: the options vary late."""
    samples = list(itertools.islice(samples, 400))
    return samples[:: -max(-(-len(samples) // most), 1)]


def calls_of(op, dtype, most):
    _native.enable(0, "portable", False)
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = op.sample_inputs("cpu", dtype, requires_grad=differentiable)
    form = "call" if op.name.startswith(SEE_STRIDES) else "strided"
    calls = [(form, op, sample) for sample in spread_over(samples, most)]
    for sample in spread_over(op.sample_inputs("cpu", dtype), -(-most // 5)):
        if op.inplace_variant is not None:
            calls.append(
                ("error" if sample.broadcasts_input else "in place", op.inplace_variant, sample)
            )
        if op.supports_out:
            calls.append(("out", lambda *args, **kwargs: with_out(op, args, kwargs), sample))
    if op.error_inputs_func is not None and dtype == torch.float32:
        calls += [("error", op, error.sample_input) for error in op.error_inputs("cpu")]
    return calls


def with_out(op, args, kwargs):
    result = op(*args, **kwargs)
    # Ops resize an empty output, but PyTorch's `normal` fails to.
    out = [t.new_zeros(t.shape if op.name == "normal" else 0) for t in tensors_in(result)]
    op(*args, **kwargs, out=out[0] if isinstance(result, torch.Tensor) else tuple(out))
    return out


def main(dtype_name, most, *names):
    warnings.simplefilter("ignore")
    dtype = getattr(torch, dtype_name)
    samebits.enable()
    torch.testing._utils.freeze_rng_state = contextlib.nullcontext  # it would hide their draws
    torch.set_flush_denormal("FLUSH_TO_ZERO" in os.environ)
    for op in op_db:
        if dtype not in op.supported_dtypes("cpu") or op.name.startswith(UNINITIALISED):
            continue
        if names and op.name not in names:
            continue
        for number, (form, function, sample) in enumerate(calls_of(op, dtype, int(most))):
            name = f"{op.name} {op.variant_test_name}".strip()
            line = {
                "op": name,
                "form": form,
                "number": number,
                **judge(function, sample, dtype, form),
            }
            if line.get("problem"):
                line["sample"] = sample.summary()[:400]
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
