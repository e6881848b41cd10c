"""Has ops that are defined after the start guarded before their first call."""

import functools
from typing import Any

import torch
from samebits._patches import Patches
from samebits._torch import _native


def watch_new_ops(patches: Patches) -> None:
    look_up = torch._C._jit_get_operation
    implement = torch.library.Library.impl

    def reviewed_look_up(name: str) -> Any:
        _native.review_op(name)
        return look_up(name)

    @functools.wraps(implement)
    def reviewed_implement(library: Any, op_name: Any, *args: Any, **kwargs: Any) -> None:
        implement(library, op_name, *args, **kwargs)
        name = op_name if isinstance(op_name, str) else op_name._schema.name
        _native.review_op((name if "::" in name else f"{library.ns}::{name}").partition(".")[0])

    patches.replace(torch._C, "_jit_get_operation", reviewed_look_up)
    patches.replace(torch.library.Library, "impl", reviewed_implement)
