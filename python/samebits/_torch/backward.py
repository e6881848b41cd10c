"""Sees each backward pass begin, for graphs that several threads built."""

import functools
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
