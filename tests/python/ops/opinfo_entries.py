"""The calls that the sweep makes for each entry of PyTorch's OpInfo and ModuleInfo databases.

A call is its form, a function and a sample. The form "strided" is repeated with other strides, and
"error" is a wrong call. A form from SCALINGS has its inputs scaled in that way.
"""

import copy
import itertools
import random
import re
from functools import partial

import numpy as np
from opinfo_invariants import with_fixed_signs
from scaling import SCALINGS
from torch.testing._internal import common_utils
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo import core
from torch.testing._internal.opinfo.core import SampleInput
from torch.utils._pytree import tree_leaves

import torch


def seed_the_cpu(seed=None):
    for seed_with in (torch.default_generator.manual_seed, random.seed, np.random.seed):
        seed_with(common_utils.SEED if seed is None else seed)


# These would take most of a sweep. For each list of samples, the first searches the stack for a
# unittest case. For each sample, the second formats the stack once for every kind of accelerator.
common_utils.extract_test_fn = core.extract_test_fn = lambda: None
common_utils.set_rng_seed = seed_the_cpu

UNINITIALISED = ("empty", "new_empty", "resize_")
NEEDS_A_GPU = ("jiterator",)
# Their results are a function of the strides.
SEE_STRIDES = ("as_strided",)
# They or their gradients call trigamma, which PyTorch makes finite at its poles.
CALL_TRIGAMMA = ("digamma", "polygamma", "special.polygamma")
# A large negative number is one of their poles, and PyTorch's kernels take a step for each pole.
POLES_BELOW_ZERO = (*CALL_TRIGAMMA, "special.zeta")
# It holds coordinates, probabilities or a degree.
BOUNDED_SECOND_INPUT = re.compile("grid_sample|binary_cross_entropy|polynomial")


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def slopes_for(tensors):
    return [
        (torch.arange(t.numel(), device=t.device) % 5 - 1).to(t.dtype).view(t.shape)
        for t in tensors
    ]


def spread_over(samples, most):
    """An even selection from the first 400, which keeps the last: the options vary late."""
    samples = list(itertools.islice(samples, 400))
    return samples[:: -max(-(-len(samples) // most), 1)]


def with_out(op, *args, **kwargs):
    result = op(*args, **kwargs)
    # Ops resize an empty output, but PyTorch's `normal` fails to.
    out = [t.new_zeros(t.shape if op.name == "normal" else 0) for t in tensors_in(result)]
    op(*args, **kwargs, out=out[0] if isinstance(result, torch.Tensor) else tuple(out))
    return out


def samples_of(op, dtype, most, requires_grad=False):
    samples = spread_over(op.sample_inputs("cpu", dtype, requires_grad=requires_grad), most)
    if op.name in CALL_TRIGAMMA and dtype.is_floating_point:
        for x in (sample.input.detach() for sample in samples):
            x[(x < 0) & (x == x.round())] += 0.5
    return samples


def op_calls(op, dtype, most):
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    for sample in samples_of(op, dtype, most, requires_grad=differentiable):
        form = "call" if op.name.startswith(SEE_STRIDES) else "strided"
        yield form, with_fixed_signs(op.name, op), sample
    for sample in samples_of(op, dtype, -(-most // 5)):
        if op.inplace_variant is not None:
            yield "error" if sample.broadcasts_input else "in place", op.inplace_variant, sample
        if op.supports_out:
            yield "out", with_fixed_signs(op.name, partial(with_out, op)), sample
    if op.error_inputs_func is not None and dtype == torch.float32:
        yield from (("error", op, error.sample_input) for error in op.error_inputs("cpu"))


def with_floats(change, sample):
    def changed(x):
        if not isinstance(x, torch.Tensor) or not x.is_floating_point():
            return x
        return change(x.detach()).requires_grad_(x.requires_grad)

    return sample.transform(changed)


def scaled_calls(op, dtype, most):
    # `cholesky_ex` has no defined values where it fails, and `cholesky` covers the rest.
    if op.name.endswith("_ex"):
        return
    for sample in samples_of(op, dtype, most, requires_grad=op.supports_autograd):
        tensors = tensors_in((sample.input, sample.args))
        if any(x.layout != torch.strided for x in tensors) or all(
            x.dtype != dtype for x in tensors
        ):
            continue
        if op.name in POLES_BELOW_ZERO:
            sample = with_floats(torch.abs, sample)
        for form, scale in SCALINGS.items():
            scaled = with_floats(scale, sample)
            if BOUNDED_SECOND_INPUT.search(op.name):
                scaled.args = sample.args
            yield form, with_fixed_signs(op.name, op), scaled


def smooth_outputs(op, args, kwargs, x):
    outputs = with_fixed_signs(op.name, op)(x, *args, **kwargs)
    return [t for t in tensors_in(outputs) if t.is_floating_point()]


def pushed_forward(op, x, *args, **kwargs):
    return torch.func.jvp(partial(smooth_outputs, op, args, kwargs), (x,), (*slopes_for([x]),))


def pulled_back(op, x, *args, **kwargs):
    """The sweep differentiates this result in turn."""
    outputs = [t for t in smooth_outputs(op, args, kwargs, x) if t.requires_grad]
    slopes = [slope * t for slope, t in zip(slopes_for(outputs), outputs, strict=True)]
    return torch.autograd.grad(outputs, x, slopes, create_graph=True)


def batched_gradient(op, x, *args, **kwargs):
    def gradient(row):
        outputs, pull_back = torch.func.vjp(partial(smooth_outputs, op, args, kwargs), row)
        return outputs, pull_back(slopes_for(outputs))

    return torch.vmap(gradient, randomness="same")(torch.stack([x, x]))


def transformed_calls(op, dtype, most):
    if not op.supports_autograd:
        return
    for sample in samples_of(op, dtype, most):
        if isinstance(sample.input, torch.Tensor) and sample.input.layout == torch.strided:
            yield "jvp", partial(pushed_forward, op), sample
            yield "vmap", partial(batched_gradient, op), sample
    for sample in samples_of(op, dtype, most, requires_grad=True):
        if isinstance(sample.input, torch.Tensor) and op.supports_gradgrad:
            yield "second derivative", partial(pulled_back, op), sample


def op_entries(calls, dtype):
    for op in op_db:
        skipped = op.name.startswith(UNINITIALISED + NEEDS_A_GPU)
        if dtype in op.supported_dtypes("cpu") and not skipped:
            yield f"{op.name} {op.variant_test_name}".strip(), partial(calls, op, dtype)


def run_module(module, parameters, args, kwargs):
    """A copy, with the given parameters. Its buffers count among the results."""
    twin = copy.deepcopy(module).to(tensors_in((args, kwargs))[0].device, non_blocking=True)
    named = dict(zip(dict(twin.named_parameters()), parameters, strict=True))
    return torch.func.functional_call(twin, named, tuple(args), kwargs), list(twin.buffers())


def module_calls(info, dtype, most):
    for training in [True, False] if info.train_and_eval_differ else [True]:
        inputs = info.module_inputs_func(info, "cpu", dtype, True, training)
        for given in spread_over((x for x in inputs if x.forward_input is not None), most):
            made, called = given.constructor_input, given.forward_input
            module = info.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
            if info.is_lazy:
                module(*called.args, **called.kwargs)
            parameters = [p.detach().requires_grad_() for p in module.parameters()]
            sample = SampleInput(parameters, args=(called.args, called.kwargs))
            yield "strided", partial(run_module, module), sample


def module_entries(dtype):
    from torch.testing._internal.common_modules import module_db

    return [(info.name, partial(module_calls, info, dtype)) for info in module_db]


ENTRIES = {
    "ops": partial(op_entries, op_calls),
    "scaled": partial(op_entries, scaled_calls),
    "transforms": partial(op_entries, transformed_calls),
    "modules": module_entries,
}
