"""Gives PyTorch the device "emulated": the CUDA backend's kernels, run on the CPU.

Import it before enabling samebits, in a process of its own: PyTorch then takes this device for the
machine's accelerator, for good.
"""

import ctypes
import os
import types
from pathlib import Path

import samebits._torch._native  # noqa: F401 (the library below needs libsamebits)
import torch

_BUILD = Path(__file__).parents[2] / os.environ.get("SAMEBITS_TEST_BUILD", "build/python")
control = ctypes.CDLL(str(_BUILD / "tests/cuda/libemulated_device.so"))
COUNT = 3
_GENERATORS = [torch.ops.emulated.default_generator(index) for index in range(COUNT)]


def _generator(device):
    index = device if isinstance(device, int) else torch.device(device).index or 0
    return _GENERATORS[index]


def _seed_all(seed):
    for index in range(COUNT):
        _generator(index).manual_seed(seed)


module = types.ModuleType("torch.emulated")
vars(module).update(
    is_available=lambda: True,
    is_initialized=lambda: True,
    _is_in_bad_fork=lambda: False,
    device_count=lambda: COUNT,
    current_device=lambda: 0,
    device=lambda device: torch.accelerator.device_index(torch.device(device).index),
    manual_seed=lambda seed: _generator(0).manual_seed(seed),
    manual_seed_all=_seed_all,
    get_rng_state=lambda device=0: _generator(device).get_state(),
    set_rng_state=lambda state, device=0: _generator(device).set_state(state),
    get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
)
torch.utils.rename_privateuse1_backend("emulated")
torch._register_device_module("emulated", module)
