"""Where Python code chooses its ops by the device: takes the CPU's route, or reports it."""

import sys
from typing import Any

import torch
from samebits._patches import Patches, wraps
from samebits._torch import _native


def align_device_routes(patches: Patches) -> None:
    # Their `foreach` forms, the default on a GPU, can round differently from their plain ones.
    for optimizer in ("adagrad", "asgd", "nadam", "radam"):
        patches.replace(
            sys.modules[f"torch.optim.{optimizer}"],
            "_default_to_fused_or_foreach",
            lambda *args, **kwargs: (False, False),
        )
    patches.replace(torch.optim.swa_utils, "_get_foreach_kernels_supported_devices", list)

    # In deterministic mode on a GPU, it would leave its op for a compiled Python version.
    def keep_roi_align() -> None:
        module = sys.modules["torchvision.ops.roi_align"]
        if hasattr(module, "is_compile_supported"):
            patches.replace(module, "is_compile_supported", lambda device: False)

    patches.when_imported("torchvision.ops.roi_align", keep_roi_align)
    _watch_autocast(patches)


def _watch_autocast(patches: Patches) -> None:
    stock = torch.autocast.__init__

    @wraps(stock)
    def init(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        stock(self, device_type, dtype, *args, **kwargs)
        # Inside another block, it takes that block's type.
        if dtype is not None or not self._enabled or torch.is_autocast_enabled(device_type):
            return
        if torch.get_autocast_dtype("cpu") != torch.get_autocast_dtype("cuda"):
            reason = "has no dtype=, and so uses one type on the CPU and another on a GPU"
            _native.report("machine", "torch.autocast", reason)

    patches.replace(torch.autocast, "__init__", init)
