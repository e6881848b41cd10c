"""Finds the tensors in what a user asks the fingerprint of."""

from collections.abc import Iterable, Iterator, Mapping, Set

import torch
from samebits._torch import _native


def local_part(tensor: torch.Tensor) -> torch.Tensor:
    """A distributed tensor's shard on this rank, or any other tensor itself."""
    return getattr(tensor, "_local_tensor", tensor)


def _tensors_in(source: object) -> Iterator[torch.Tensor]:
    if isinstance(source, torch.Tensor):
        yield local_part(source)
    elif isinstance(source, torch.nn.Module):
        # A module's extra state may be anything.
        state = source.state_dict().values()
        yield from _tensors_in([value for value in state if isinstance(value, torch.Tensor)])
    elif isinstance(source, Mapping):
        yield from _tensors_in(list(source.values()))
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes | Set):
        for item in source:
            yield from _tensors_in(item)
    else:
        raise TypeError(
            "fingerprint: expected a module, a tensor or an ordered container of them, "
            f"but found {type(source).__name__}"
        )


def fingerprint_of(source: object) -> str:
    return _native.fingerprint(list(_tensors_in(source)))
