"""Offers the default step of Adam, AdamW and SGD on the CPU to a kernel with the same roundings."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from samebits._patches import Patches, wraps
from samebits._torch import _native

Options = dict[str, Any]

# Each asks for other ops where it is set.
_ROUTES = frozenset({"foreach", "fused", "capturable", "differentiable"})
_SCALING = frozenset({"grad_scale", "found_inf"})
# The kernel's own checks of the tensors cover these.
_HINTS = frozenset({"has_complex", "has_sparse_grad"})


def step_in_one_pass(patches: Patches) -> None:
    _offer(patches, "adam", _adam, 6, "beta1 beta2 eps amsgrad decoupled_weight_decay")
    _offer(patches, "sgd", _sgd, 3, "momentum dampening nesterov")


def _adam(lists: list[Any], options: Options) -> bool:
    def corrections(step: float) -> tuple[float, float]:
        return 1 - options["beta1"] ** step, (1 - options["beta2"] ** step) ** 0.5

    used = lists[: 5 if options["amsgrad"] else 4]
    return _native.adam_in_one_pass(used, lists[5], options, corrections)


def _sgd(lists: list[Any], options: Options) -> bool:
    return _native.sgd_in_one_pass(lists if options["momentum"] != 0 else lists[:2], options)


def _offer(
    patches: Patches,
    name: str,
    try_step: Callable[[list[Any], Options], bool],
    list_count: int,
    own_numbers: str,
) -> None:
    module = sys.modules[f"torch.optim.{name}"]
    stock = getattr(module, name)
    numbers = {"lr", "weight_decay", "maximize", *own_numbers.split()}
    others = _ROUTES | _SCALING | _HINTS

    def is_plain(options: Options) -> bool:
        """An option that a later PyTorch adds makes it false."""
        return (
            options.keys() - others == numbers
            and not any(map(options.get, _ROUTES))
            and all(options.get(key) is None for key in _SCALING)
            and all(isinstance(options[key], int | float) for key in numbers)
        )

    @wraps(stock)
    def step(*lists: Any, **options: Any) -> None:
        is_offered = not torch.compiler.is_compiling() and len(lists) == list_count
        if not (is_offered and is_plain(options) and try_step(list(lists), options)):
            stock(*lists, **options)

    patches.replace(module, name, step)
