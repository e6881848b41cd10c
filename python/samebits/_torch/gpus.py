"""What only Python can do for a GPU: seed it without starting CUDA, and see the script's seeds."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from samebits._hazards.seeds import note_global_seed
from samebits._patches import Patches
from samebits._torch import _native

_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
_WORDS = 2**64
# Those that the script gave to a GPU and not to the CPU.
_separate_seeds: set[int] = set()


def _set_separate_seeds(seeds: set[int]) -> None:
    global _separate_seeds
    _separate_seeds = seeds
    _native.set_separate_seeds(list(seeds))


def prepare_gpus(level: str) -> None:
    _set_separate_seeds(set())
    if _WORKSPACE in os.environ:
        return
    os.environ[_WORKSPACE] = ":4096:8"
    if level == "machine" and torch.cuda.is_initialized():
        print(
            f"samebits: CUDA had already started, so {_WORKSPACE} may come too late for cuBLAS. "
            "Enable samebits before the first use of a GPU.",
            file=sys.stderr,
        )


def seed_gpus(seed: int) -> None:
    """For PyTorch's own kernels. It waits until CUDA starts, if that has not happened."""
    if not torch.cuda._is_in_bad_fork():
        torch.cuda.manual_seed_all(seed)
    note_shared_seed(seed)


def note_shared_seed(seed: int) -> None:
    _native.note_stream_seeded()
    if seed % _WORDS in _separate_seeds:
        _set_separate_seeds(_separate_seeds - {seed % _WORDS})


def is_gpu_default(generator: torch.Generator) -> bool:
    # Seeds that waited for CUDA to start were meant for the main stream, whoever starts it.
    return torch.cuda.is_initialized() and generator in torch.cuda.default_generators


def patch_gpus(patches: Patches) -> None:
    patches.when_imported("torch.distributed.tensor._random", lambda: _notice_shards(patches))
    for name in ("manual_seed", "manual_seed_all"):
        noticing = _noticing_separate_seed(getattr(torch.cuda.random, name))
        for owner in (torch.cuda, torch.cuda.random):
            patches.replace(owner, name, noticing)

    # With this flag set, interpolate, pad and max_pool3d take other formulas on a GPU.
    is_deterministic = torch.are_deterministic_algorithms_enabled

    @functools.wraps(is_deterministic)
    def hidden_from_functional() -> bool:
        return sys._getframe(1).f_globals is not vars(torch.nn.functional) and is_deterministic()

    patches.replace(torch, "are_deterministic_algorithms_enabled", hidden_from_functional)


def _notice_shards(patches: Patches) -> None:
    """DTensor makes its tracker at the first random op on a mesh of GPUs."""
    module = sys.modules["torch.distributed.tensor._random"]
    stock = module.OffsetBasedRNGTracker.__init__

    @functools.wraps(stock)
    def init(*args: Any, **kwargs: Any) -> None:
        stock(*args, **kwargs)
        _native.set_offsets_are_sharded(True)

    patches.replace(module.OffsetBasedRNGTracker, "__init__", init)
    _native.set_offsets_are_sharded(module._rng_tracker is not None)
    patches.on_undo(lambda: _native.set_offsets_are_sharded(False))


def _noticing_separate_seed(stock: Callable[[int], None]) -> Callable[[int], None]:
    @functools.wraps(stock)
    def manual_seed(seed: int) -> None:
        stock(seed)
        # torch.manual_seed and torch.seed pass the CPU's seed on.
        if sys._getframe(1).f_globals is vars(torch.random):
            return
        _native.note_stream_seeded()
        if int(seed) % _WORDS != torch.initial_seed():
            _set_separate_seeds(_separate_seeds | {int(seed) % _WORDS})
            if torch.cuda.is_available() and sys._getframe(1).f_globals is not globals():
                note_global_seed("a GPU's generator", int(seed))

    return manual_seed


def save_gpu_generators() -> dict[str, Any]:
    _native.note_stream_read()
    indices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    states = [_native.bytes_of(torch.cuda.get_rng_state(index)).hex() for index in indices]
    return {"states": states, "separate_seeds": sorted(_separate_seeds)}


def gpu_generator_states(saved: dict[str, Any]) -> list[torch.Tensor]:
    states = [bytearray.fromhex(state) for state in saved.get("states", [])]
    return [torch.frombuffer(state, dtype=torch.uint8) for state in states]


def restore_gpu_generators(saved: dict[str, Any]) -> None:
    """Follows the caller's stream. A GPU that this machine lacks is left out."""
    _native.note_stream_restored()
    if states := gpu_generator_states(saved):
        if torch.cuda.is_available():
            torch.cuda.init()  # or the seeds that wait for that would come after these states
        for index, state in enumerate(states[: torch.cuda.device_count()]):
            torch.cuda.set_rng_state(state, index)
        _set_separate_seeds({int(seed) for seed in saved["separate_seeds"]})
