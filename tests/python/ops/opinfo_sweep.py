"""Runs PyTorch's own op and module samples on samebits, and prints one JSON line for each call.

A line says whether the call was portable, whether it agreed with stock PyTorch, and has digests of
its inputs and results, forward and backward.
"""

import argparse
import contextlib
import copy
import json
import os
import warnings
from functools import partial

from opinfo_entries import ENTRIES, slopes_for, tensors_in, with_floats
from opinfo_invariants import FREE_TIES, without_ties
from scaling import SCALINGS, lost_elements, nudged
from torch.utils._pytree import tree_leaves, tree_map

import samebits
import torch
from samebits._torch import _native

# We seed with 1, and the samples of random ops with 42.
FRESH_STATES = [torch.Generator().manual_seed(seed).get_state() for seed in (1, 42)]
TOLERANCES = {torch.float32: 2e-4, torch.float64: 1e-9, torch.bfloat16: 5e-2, torch.float16: 1e-2}
# PyTorch's float64 kernels for these have float32 constants.
FLOAT32_CONSTANTS = {"nn.functional.hardsigmoid", "nn.functional.interpolate inter-area"}
# Ours keep their statistics in float32, as PyTorch's GPU kernels do.
WIDE_STATISTICS = {"_batch_norm_with_update", "_native_batch_norm_legit", "native_batch_norm"}
WIDE_STATISTICS |= {"native_group_norm", "native_layer_norm"}


def copy_of(value):
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return value
    storage = value.untyped_storage().clone()
    twin = value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())
    return twin.requires_grad_(value.requires_grad)


def evaluate(function, sample):
    arguments = tree_map(copy_of, (sample.input, list(sample.args), sample.kwargs))
    return differentiate(function, *arguments)


def differentiate(function, first, args, kwargs):
    results = tensors_in(tree_map(as_tensor, function(first, *args, **kwargs)))
    inputs = [t for t in tensors_in((first, args, kwargs)) if t.requires_grad and t.is_leaf]
    outputs = [t for t in results if t.requires_grad and t.layout == torch.strided]
    if inputs and outputs:
        slopes = slopes_for(outputs)
        results += tensors_in(torch.autograd.grad(outputs, inputs, slopes, allow_unused=True))
    return results


def as_tensor(value):
    return torch.tensor(value) if isinstance(value, bool | int | float) else value


def outcome(function, sample):
    try:
        return evaluate(function, sample)
    except Exception as error:
        return error


def parts_of(x):
    return torch.view_as_real(x.to_dense().resolve_conj()) if x.is_complex() else x


def disagreement(ours, stock, dtype, random):
    if isinstance(ours, Exception) or isinstance(stock, Exception):
        return "" if type(ours) is type(stock) else f"{ours!r:.200} against {stock!r:.200}"
    shapes = [[(t.shape, t.dtype) for t in results] for results in (ours, stock)]
    if shapes[0] != shapes[1]:
        return f"{shapes[0]} against {shapes[1]}"
    for a, b in [] if random else zip(ours, stock, strict=True):
        a, b = parts_of(a), parts_of(b)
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


def problem_with(ours, name, function, sample, dtype, random):
    stock = outcome(function, sample)
    problem = disagreement(ours, stock, dtype, random)
    if not problem or isinstance(ours, Exception) or isinstance(stock, Exception):
        return problem
    if name in FREE_TIES:
        outputs = len(tensors_in(function(copy_of(sample.input), *sample.args, **sample.kwargs)))
        invariants = (without_ties(name, sample, results, outputs) for results in (ours, stock))
        return disagreement(*invariants, dtype, random)
    if name in FLOAT32_CONSTANTS and dtype == torch.float64:
        return disagreement(ours, stock, torch.float32, random)
    if name in WIDE_STATISTICS and dtype.itemsize == 2:
        ours = [
            ours[0],
            *(x.to(y.dtype) for x, y in zip(ours[1:3], stock[1:], strict=False)),
            *ours[3:],
        ]
        problem = disagreement(ours, stock, dtype, random)
    if name == "matrix_exp" and dtype.itemsize == 2:
        # In 16 bits PyTorch's is NaN.
        exact = outcome(function, sample.transform(as_float64))
        return disagreement(ours, [x.to(dtype) for x in exact], dtype, random)
    if "not close" in problem and is_as_accurate(ours, stock, function, sample):
        return ""
    return problem


def losses_in(ours, function, sample):
    samples = sample, sample.transform(as_float64), with_floats(nudged, sample)
    with samebits.disabled():
        references = [outcome(function, each) for each in samples]
        if any(isinstance(results, Exception) for results in references):
            return {}
        return {"all": ours} if isinstance(ours, Exception) else lost_elements(ours, *references)


def scaling_problem_with(ours, function, sample):
    """Where terms cancel, PyTorch can be right by luck. So a loss must recur on other digits."""
    _native.enable(1, "portable", False)
    losses = losses_in(ours, function, sample)
    for factor in 0.93, 0.81, 0.77:
        if not losses:
            break
        other = with_floats(partial(torch.mul, other=factor), sample)
        again = losses_in(outcome(function, other), function, other)
        losses = {place: values for place, values in losses.items() if place in again}
    return f"lost {losses!r:.200}" if losses else ""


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


def judge(name, function, sample, options, form):
    _native.enable(1, "portable", True)
    ours = outcome(function, sample)
    if isinstance(ours, RuntimeError) and "strict mode refuses" in str(ours):
        return {"portable": False, "why": str(ours).split(",")[0]}
    random = not any(torch.equal(torch.get_rng_state(), state) for state in FRESH_STATES)
    problem = ""
    if not options.only_bits and form not in SCALINGS:
        with samebits.disabled():
            problem = problem_with(ours, name, function, sample, options.dtype, random)
    elif not options.only_bits and not random:
        problem = scaling_problem_with(ours, function, sample)
    line = {"portable": True, "problem": problem, "random": random}
    arguments = tree_leaves((sample.input, sample.args, sample.kwargs))
    inputs = tensors_in(arguments)
    numbers = [value for value in arguments if isinstance(value, int | float | str)]
    if not isinstance(ours, Exception) and not any(t.is_meta for t in inputs + ours):
        line |= {
            "inputs": f"{samebits.fingerprint(inputs)} {numbers}",
            "results": samebits.fingerprint(ours),
        }
        if (
            form == "strided"
            and not (problem or options.only_bits)
            and depends_on_layout(function, sample, ours)
        ):
            line["problem"] = "other strides give other bits"
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", help=f"from {', '.join(ENTRIES)}, with commas")
    parser.add_argument("dtype", type=lambda name: getattr(torch, name))
    parser.add_argument("most", type=int, help="samples to take from each entry")
    parser.add_argument("names", nargs="*", help="entries to keep to")
    parser.add_argument("--only-bits", action="store_true", help="do not run stock PyTorch")
    options = parser.parse_args()
    # MKL prints its complaints about stock PyTorch's calls to standard output.
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    samebits.enable()
    torch.testing._utils.freeze_rng_state = contextlib.nullcontext  # it would hide their draws
    torch.set_flush_denormal("FLUSH_TO_ZERO" in os.environ)
    kinds = options.kinds.split(",")
    entries = [(kind, *entry) for kind in kinds for entry in ENTRIES[kind](options.dtype)]
    for kind, name, calls_of in entries:
        if options.names and name.split()[0] not in options.names:
            continue
        _native.enable(0, "portable", False)
        for number, (form, function, sample) in enumerate(list(calls_of(options.most))):
            line = judge(name, function, sample, options, form)
            if line.get("problem"):
                line["sample"] = sample.summary()[:400]
            place = {"kind": kind, "op": name, "form": form, "number": number}
            print(json.dumps(place | line), file=report, flush=True)


if __name__ == "__main__":
    main()
