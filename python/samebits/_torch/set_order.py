"""Hashes parameters and modules by when they were made, so that a set of them has one order.

A hash must not change while a dictionary holds it, so the methods that give them outlast `disable`.
"""

import functools
import itertools
import sys
import weakref
from collections.abc import Callable
from typing import Any

from torch.compiler import is_dynamo_compiling
from torch.nn import Module, Parameter, UninitializedParameter

import torch
from samebits._hazards.sets import note_address_hash
from samebits._patches import Patches
from samebits._random.streams import current

# A set's order follows the low bits. The high ones keep equal counts apart, since two tensors with
# one hash would be compared, and that raises.
_COUNT_BITS = 40
_SERIALS = 1 << 22

_serials = itertools.count()
# By id. `swap_tensors` refuses a tensor that has a weak reference, so its entry outlives it: the
# next tensor at that address has a hash as good as any.
_tensor_hashes: dict[int, int] = {}
_module_hashes: dict[int, int] = {}
_module_references: dict[int, weakref.ref[Module]] = {}


class _Numbering:
    is_on = False


def _next_hash() -> int:
    counts = current().counts
    count = counts["object"] = counts.get("object", 0) + 1
    return (next(_serials) % _SERIALS << _COUNT_BITS) + count


def _hash_module_as(module: Module, value: int) -> int:
    key = id(module)

    def forget(_: object, tables: Any = (_module_hashes, _module_references)) -> None:
        for table in tables:
            table.pop(key, None)

    _module_references[key] = weakref.ref(module, forget)
    _module_hashes[key] = value
    return value


@functools.cache
def _replace_hashes() -> None:
    @functools.wraps(torch.Tensor.__hash__)
    def tensor_hash(tensor: torch.Tensor) -> int:
        if (value := _tensor_hashes.get(id(tensor))) is not None:
            return value
        if _Numbering.is_on:
            note_address_hash(sys._getframe().f_back)
        return id(tensor)

    def module_hash(module: Module) -> int:
        if is_dynamo_compiling():
            return id(module)  # it cannot trace the rest, and keeps tables of its own
        inherited: Any = super(Module, module).__hash__
        if getattr(inherited, "__objclass__", None) is not object:  # a later base class has one
            return int(inherited())
        # One that is hashed before it is initialised, as in a pickled cycle, keeps that hash.
        return _module_hashes.get(id(module)) or _hash_module_as(module, inherited())

    module_hash.__name__ = "__hash__"
    torch.Tensor.__hash__ = tensor_hash  # type: ignore[method-assign]
    Module.__hash__ = module_hash  # type: ignore[method-assign,assignment]
    # Dynamo wraps these too, and taking ours away would take its wrappers with them.
    for name in ("__init__", "__setstate__"):
        setattr(Module, name, _numbering_modules(getattr(Module, name)))


def _numbering_tensors(new: Callable[..., Any]) -> Any:
    @functools.wraps(new)
    def new_and_number(*args: Any, **kwargs: Any) -> Any:
        tensor = new(*args, **kwargs)
        _tensor_hashes[id(tensor)] = _next_hash()
        return tensor

    return staticmethod(new_and_number)


def _numbering_modules(initialise: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialise)
    def number_and_initialise(module: Module, /, *args: Any, **kwargs: Any) -> None:
        is_on = not is_dynamo_compiling() and _Numbering.is_on
        if is_on and id(module) not in _module_hashes and "_parameters" not in vars(module):
            _hash_module_as(module, _next_hash())
        initialise(module, *args, **kwargs)

    return number_and_initialise


def order_sets(patches: Patches) -> None:
    _replace_hashes()
    for kind in (Parameter, UninitializedParameter):
        patches.replace(kind, "__new__", _numbering_tensors(kind.__new__))
    patches.replace(_Numbering, "is_on", True)
