"""What only Python can do for a GPU: seed it without starting CUDA, and see the script's seeds."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from samebits._patches import Patches
from samebits._torch import _native

_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
_WORDS = 2**64
# Those that the script gave to a GPU and not to the CPU.
_separate_seeds: set[int] = set()


def _gpu_module() -> Any:
    """`torch.cuda`, unless a test has put an emulated GPU in its place."""
    return getattr(torch, torch._C._get_privateuse1_backend_name(), torch.cuda)


def _set_separate_seeds(seeds: set[int]) -> None:
    global _separate_seeds
    _separate_seeds = seeds
    _native.set_separate_seeds(list(seeds))


def prepare_gpus(level: str) -> None:
    _set_separate_seeds(set())
    if _WORKSPACE in os.environ:
        return
    os.environ[_WORKSPACE] = ":4096:8"
    if level == "machine" and _gpu_module().is_initialized():
        print(
            f"samebits: CUDA had already started, so {_WORKSPACE} may come too late for cuBLAS. "
            "Enable samebits before the first use of a GPU.",
            file=sys.stderr,
        )


def seed_gpus(seed: int) -> None:
    """For PyTorch's own kernels. It waits until CUDA starts, if that has not happened."""
    if not _gpu_module()._is_in_bad_fork():
        _gpu_module().manual_seed_all(seed)
    note_shared_seed(seed)


def note_shared_seed(seed: int) -> None:
    if seed % _WORDS in _separate_seeds:
        _set_separate_seeds(_separate_seeds - {seed % _WORDS})


def patch_gpus(patches: Patches) -> None:
    module = _gpu_module()
    for owner in {module, getattr(module, "random", module)}:
        for name in ("manual_seed", "manual_seed_all"):
            patches.replace(owner, name, _noticing_separate_seed(getattr(owner, name)))

    # With this flag set, interpolate, pad and max_pool3d take other formulas on a GPU.
    is_deterministic = torch.are_deterministic_algorithms_enabled

    @functools.wraps(is_deterministic)
    def hidden_from_functional() -> bool:
        return sys._getframe(1).f_globals is not vars(torch.nn.functional) and is_deterministic()

    patches.replace(torch, "are_deterministic_algorithms_enabled", hidden_from_functional)


def _noticing_separate_seed(stock: Callable[[int], None]) -> Callable[[int], None]:
    @functools.wraps(stock)
    def manual_seed(seed: int) -> None:
        stock(seed)
        # torch.manual_seed and torch.seed pass the CPU's seed on.
        if sys._getframe(1).f_globals is vars(torch.random):
            return
        if int(seed) % _WORDS != torch.initial_seed():
            _set_separate_seeds(_separate_seeds | {int(seed) % _WORDS})

    return manual_seed


def save_gpu_generators() -> dict[str, Any]:
    module = _gpu_module()
    indices = range(module.device_count()) if module.is_initialized() else ()
    states = [_native.bytes_of(module.get_rng_state(index)).hex() for index in indices]
    return {"states": states, "separate_seeds": sorted(_separate_seeds)}


def gpu_generator_states(saved: dict[str, Any]) -> list[torch.Tensor]:
    states = [bytearray.fromhex(state) for state in saved.get("states", [])]
    return [torch.frombuffer(state, dtype=torch.uint8) for state in states]


def restore_gpu_generators(saved: dict[str, Any]) -> None:
    """A GPU that this machine lacks is left out."""
    if states := gpu_generator_states(saved):
        for index, state in enumerate(states[: _gpu_module().device_count()]):
            _gpu_module().set_rng_state(state, index)
        _set_separate_seeds({int(seed) for seed in saved["separate_seeds"]})
