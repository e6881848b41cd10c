"""Keeps torch.compile and TorchScript on the dispatcher, and says so when a script uses them."""

import contextlib
import functools
import gc
import sys
from typing import Any

import torch
from samebits._patches import Patches


@functools.cache
def _tell_once() -> None:
    print(
        "samebits: fusion is off: torch.compile and TorchScript models run op by op",
        file=sys.stderr,
    )


def switch_off_fusion(patches: Patches) -> None:
    patches.when_imported("torch._dynamo", lambda: _switch_off_dynamo(patches))
    for scripted in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        _notice_calls(patches, scripted)
    # The transformer fast path is one fused kernel, taken only at inference.
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    patches.on_undo(lambda: torch.backends.mha.set_fastpath_enabled(was_enabled))


def forget_fused_scripts() -> None:
    """Drops the plans of TorchScript code that has already run, which may hold fused kernels."""
    jit: Any = torch.jit
    compiled = list(jit._state._python_cu.get_functions())
    for candidate in gc.get_objects():
        if issubclass(type(candidate), jit.RecursiveScriptModule):
            compiled += map(candidate._c._get_method, candidate._c._method_names())
    for code in compiled:
        with contextlib.suppress(RuntimeError):  # its executor never fuses
            code._debug_flush_compilation_cache()


def _switch_off_dynamo(patches: Patches) -> None:
    stance = torch.compiler.set_stance("force_eager")
    patches.on_undo(lambda: stance.__exit__(None, None, None))

    # Dynamo asks this on each call of a compiled function. None means eager, whatever stance the
    # script sets later.
    def eager(callback: object) -> None:
        if callable(callback):
            _tell_once()

    patches.replace(sys.modules["torch._dynamo.eval_frame"], "_callback_from_stance", eager)


def _notice_calls(patches: Patches, scripted: type) -> None:
    call = scripted.__call__

    def noticed(*args: Any, **kwargs: Any) -> Any:
        _tell_once()
        return call(*args, **kwargs)

    patches.replace(scripted, "__call__", noticed)
