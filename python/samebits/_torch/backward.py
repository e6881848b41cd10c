"""Sees each backward pass begin, where the order of its sums may vary."""

import functools
import platform
from collections.abc import Callable
from typing import Any

import torch
from samebits._hazards.work import work
from samebits._patches import Patches
from samebits._torch import _native


def before_backward(
    patches: Patches,
    on_shared_work: Callable[[list[torch.Tensor]], object],
    always: Callable[[], None] = lambda: None,
) -> None:
    """`on_shared_work` gets the roots, if threads may have shared out the forward pass."""
    run = torch.autograd.graph._engine_run_backward

    @functools.wraps(run)
    def prepare_and_run(roots: Any, *args: Any, **kwargs: Any) -> Any:
        always()
        if work.is_shared_out and _native.has_work_items():
            on_shared_work([root for root in roots if isinstance(root, torch.Tensor)])
        return run(roots, *args, **kwargs)

    for module in (torch.autograd, torch.autograd.graph):
        patches.replace(module, "_engine_run_backward", prepare_and_run)
    patches.replace(work, "begin_item", _native.begin_work_item)
    patches.replace(work, "end_item", _native.end_work_item)


def _report_order(_slopes: object = None) -> None:
    _native.report("machine", "a second derivative", "is summed in another order than on x86-64")


def _report_if_differentiated(gradient: torch.Tensor) -> None:
    """`torch.func` makes a graph of every gradient, and has one in each wrapper of a tensor."""
    if gradient.grad_fn is not None:
        gradient.grad_fn.register_prehook(_report_order)
    if torch._C._functorch.is_functorch_wrapped_tensor(gradient):
        _report_if_differentiated(torch._C._functorch.get_unwrapped(gradient))


def report_second_derivatives(patches: Patches) -> None:
    """PyTorch's C++ formulas make their nodes in the order that its compiler chose for operands."""
    if platform.machine() == "x86_64":
        return
    run = torch.autograd.graph._engine_run_backward

    @functools.wraps(run)
    def run_and_watch(
        roots: Any, slopes: Any, retain_graph: bool, create_graph: bool, *args: Any, **kwargs: Any
    ) -> Any:
        if create_graph and kwargs.get("accumulate_grad"):  # we do not get these gradients
            _report_order()
        gradients = run(roots, slopes, retain_graph, create_graph, *args, **kwargs)
        if create_graph:
            for gradient in gradients or ():
                if gradient is not None:
                    _report_if_differentiated(gradient)
        return gradients

    for module in (torch.autograd, torch.autograd.graph):
        patches.replace(module, "_engine_run_backward", run_and_watch)
