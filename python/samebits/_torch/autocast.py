"""Reports an autocast block that leaves its type to the device."""

from typing import Any

import torch
from samebits._patches import Patches, wraps
from samebits._torch import _native


def watch_autocast(patches: Patches) -> None:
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
