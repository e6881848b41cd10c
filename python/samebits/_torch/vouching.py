"""samebits.vouch"""

import torch
from samebits._settings import LEVELS
from samebits._torch import _native
from samebits._torch.journal import leave_remark, owns_journal, remarks

_unshared: list[str] = []


def vouch(op: object, level: str) -> None:
    if level not in LEVELS:
        raise ValueError(f"vouch: the level must be 'portable' or 'machine', not {level!r}")
    name = _name_of(op)
    if name.startswith(("aten::", "c10d", "_c10d")):
        raise ValueError(f"vouch: {name} is PyTorch's own op, which samebits judges itself")
    _native.vouch(name, level)
    claim = f"{name} at {level}"
    if not leave_remark({"event": "vouch", "claim": claim}):
        _unshared.append(claim)


def claims() -> list[str]:
    """Those of all the run's processes, for the one that prints the line at exit."""
    shared = [r["claim"] for r in remarks() if r["event"] == "vouch"] if owns_journal() else []
    return list(dict.fromkeys(_unshared + shared))


def _name_of(op: object) -> str:
    if isinstance(op, str):
        namespace, separator, name = op.removeprefix("torch.ops.").replace("::", ".").partition(".")
        if not (separator and namespace.isidentifier() and name.partition(".")[0].isidentifier()):
            raise ValueError(f"vouch: an op's name looks like 'library::op', not {op!r}")
        return f"{namespace}::{name.partition('.')[0]}"
    if isinstance(op, torch._ops.OpOverload):
        return op._schema.name
    if isinstance(op, torch._ops.OpOverloadPacket):
        return op._qualified_op_name
    if isinstance(op, torch._library.custom_ops.CustomOpDef):
        return op._qualname
    raise TypeError(f"vouch: give an op of torch.ops, a custom op or 'library::op', not {op!r}")
