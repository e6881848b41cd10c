"""Where Python code chooses its ops by the device: takes the CPU's route, or reports it."""

import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from types import SimpleNamespace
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
    # Adamax's divides a tensor rate in float64, and SGD's adds the velocity into the gradients.
    _avoid_foreach(patches, "adamax", lambda lr, **_: isinstance(lr, torch.Tensor))
    _avoid_foreach(
        patches,
        "sgd",
        lambda nesterov, weight_decay, maximize, **_: nesterov and not (weight_decay or maximize),
    )
    patches.replace(torch.optim.swa_utils, "_get_foreach_kernels_supported_devices", list)

    # In deterministic mode on a GPU, it would leave its op for a compiled Python version.
    def keep_roi_align() -> None:
        module = sys.modules["torchvision.ops.roi_align"]
        if hasattr(module, "is_compile_supported"):
            patches.replace(module, "is_compile_supported", lambda device: False)

    patches.when_imported("torchvision.ops.roi_align", keep_roi_align)
    patches.when_imported("torchvision.ops.boxes", lambda: _suppress_as_on_the_cpu(patches))
    patches.when_imported("torch.nn.attention.bias", lambda: _keep_attention(patches))
    _clip_in_the_cpus_order(patches)
    _order_data_parallel(patches)
    for name in ("all_reduce", "reduce", "reduce_scatter"):
        _report_nccl_reduction(patches, name)
    _watch_autocast(patches)


def _avoid_foreach(patches: Patches, name: str, differs: Callable[..., object]) -> None:
    module = sys.modules[f"torch.optim.{name}"]
    stock = getattr(module, name)

    @wraps(stock)
    def step(*args: Any, **kwargs: Any) -> None:
        is_default = kwargs.get("foreach", False) is None and kwargs.get("fused") is None
        if is_default and differs(**kwargs):
            kwargs["foreach"] = False
        stock(*args, **kwargs)

    patches.replace(module, name, step)


def _keep_attention(patches: Patches) -> None:
    """On a GPU, `causal_lower_right` would call one of PyTorch's attention kernels by name."""
    module = sys.modules["torch.nn.attention.bias"]

    def at_machine(stock: Callable[..., bool]) -> Callable[..., bool]:
        return lambda *args: _native.status()["level"] == "machine" and stock(*args)

    for name in ("can_use_flash_attention", "can_use_efficient_attention"):
        patches.replace(module, name, at_machine(getattr(module, name)))


def _suppress_as_on_the_cpu(patches: Patches) -> None:
    """`batched_nms` moves the classes apart, which rounds: up to 1,000 boxes, or more on a GPU."""
    module = sys.modules["torchvision.ops.boxes"]
    stock = module._batched_nms_coordinate_trick

    @wraps(stock)
    def suppress(boxes: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        is_by_class = torch._C._get_tracing_state() is None and boxes.numel() > 4000
        return (module._batched_nms_vanilla if is_by_class else stock)(boxes, *args, **kwargs)

    vars(suppress).update(vars(stock))  # TorchScript finds the source through these
    patches.replace(module, "_batched_nms_coordinate_trick", suppress)


def _clip_in_the_cpus_order(patches: Patches) -> None:
    """The total norm adds its terms group by group, in the order of a hash of device and type."""
    module = sys.modules["torch.nn.utils.clip_grad"]
    stock = module._group_tensors_by_device_and_dtype

    def group(lists: list[list[torch.Tensor]], *args: Any, **kwargs: Any) -> Any:
        groups = stock(lists, *args, **kwargs)
        if args or kwargs or len(groups) == 1 or all(device.type == "cpu" for device, _ in groups):
            return groups
        types = dict.fromkeys(x.dtype for x in lists[0])
        on_cpu = stock([[torch.empty(0, dtype=dtype, device="cpu") for dtype in types]])
        runs: list[object] = [
            ((device, dtype), ([list(run)], []))
            for _, dtype in on_cpu
            for device, run in groupby(
                (x for x in lists[0] if x.dtype == dtype), lambda x: x.device
            )
        ]
        return SimpleNamespace(items=lambda: runs)

    patches.replace(module, "_group_tensors_by_device_and_dtype", group)


def _order_data_parallel(patches: Patches) -> None:
    comm = sys.modules["torch.nn.parallel.comm"]
    # Without NCCL, the replicas' gradients are added by PyTorch's ops, in the order of the GPUs.
    patches.replace(comm, "nccl", SimpleNamespace(is_available=lambda tensors: False))
    module = sys.modules["torch.nn.parallel.data_parallel"]
    stock = module.replicate

    @wraps(stock)
    def replicate(network: Any, devices: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        if len(devices) > 1:
            reason = "splits each batch among this machine's GPUs, so fewer or more would differ"
            _native.report("machine", "nn.DataParallel", reason)
        return stock(network, devices, *args, **kwargs)

    patches.replace(module, "replicate", replicate)


def _report_nccl_reduction(patches: Patches, name: str) -> None:
    """It adds past the dispatcher."""
    stock = getattr(torch.cuda.nccl, name)

    @wraps(stock)
    def reduce(*args: Any, **kwargs: Any) -> Any:
        reason = "is a collective whose order is not fixed"
        _native.report("unverified", f"torch.cuda.nccl.{name}", reason)
        return stock(*args, **kwargs)

    patches.replace(torch.cuda.nccl, name, reduce)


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
