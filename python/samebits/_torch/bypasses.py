"""Reports kernels that are launched past the dispatcher, where no guard sees them."""

import functools
import sys
from typing import Any

from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._location import FRAMEWORK, owner_of, user_line
from samebits._patches import Patches
from samebits._torch import _native

_REASON = "runs past the dispatcher, with arithmetic of its own"


def watch_bypasses(patches: Patches) -> None:
    def watch(module: str, owner: str, method: str, what: str) -> None:
        patches.when_imported(module, lambda: _report_calls(patches, module, owner, method, what))

    watch("triton.runtime.jit", "JITFunction", "run", "a Triton kernel")
    watch("torch._inductor.package.package", "AOTICompiledModel", "__call__", "a compiled package")
    patches.when_imported("torch.utils.cpp_extension", lambda: _warn_of_extensions(patches))


def _report_calls(patches: Patches, module: str, owner: str, method: str, what: str) -> None:
    kind = getattr(sys.modules[module], owner, None)
    if (stock := getattr(kind, method, None)) is None:
        return

    @functools.wraps(stock)
    def report_and_call(runner: Any, /, *args: Any, **kwargs: Any) -> Any:
        # PyTorch's own Triton kernels run behind the guards of their ops.
        code = getattr(getattr(runner, "fn", None), "__code__", None)
        if code is None or owner_of(code.co_filename) != FRAMEWORK:
            _native.report("unverified", what, _REASON)
        return stock(runner, *args, **kwargs)

    patches.replace(kind, method, report_and_call)


def _warn_of_extensions(patches: Patches) -> None:
    """Their functions may do nothing but call ops."""
    module: Any = sys.modules["torch.utils.cpp_extension"]
    load = module._import_module_from_library

    @functools.wraps(load)
    def load_and_warn(name: str, path: str, is_python_module: bool) -> Any:
        if is_python_module:
            reason = "has functions that are no ops, so any arithmetic of their own is not seen"
            alarms.sound(Hazard("bypass", WARNING, f"the extension {name}", reason, user_line()))
        return load(name, path, is_python_module)

    patches.replace(module, "_import_module_from_library", load_and_warn)
