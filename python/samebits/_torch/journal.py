"""The file through which a run's processes share their verdict. It lives only in memory."""

import json
import os
from typing import Any

from samebits import _platform
from samebits._patches import Patches
from samebits._settings import JOURNAL_VARIABLE

_ACCESS = os.O_RDWR | os.O_APPEND
_REMARK = b"#"  # starts a line that is no finding
_address = ""  # the variable's value, which a script may clear


def _open_again() -> int | None:
    path, _, name = _address.partition(",")
    try:
        # Its owner may have gone, and left its process number to another program.
        if _platform.is_memory_file(path, name):
            return os.open(path, _ACCESS)
    except OSError:
        pass
    return None


def open_journal(patches: Patches) -> int:
    """A new descriptor for the inherited journal, or else for one that children will inherit."""
    global _address
    _address = os.environ.get(JOURNAL_VARIABLE, "")
    inherited = _open_again()
    if inherited is not None:
        return inherited
    name = f"samebits-{os.urandom(8).hex()}"
    owned = _platform.create_memory_file(name)
    path = _platform.descriptor_path(os.getpid(), owned)
    patches.on_undo(lambda: os.close(owned))
    _address = f"{path},{name}"
    patches.export(JOURNAL_VARIABLE, _address)
    return os.open(path, _ACCESS)


def owns_journal() -> bool:
    return _address.startswith(_platform.descriptor_path(os.getpid()))


def leave_remark(remark: dict[str, Any]) -> bool:
    """For the journal's owner. Returns whether that is still there."""
    descriptor = _open_again()
    if descriptor is None:
        return False
    with open(descriptor, "ab", buffering=0) as journal:
        journal.write(_REMARK + json.dumps(remark).encode() + b"\n")
    return True


def remarks() -> list[dict[str, Any]]:
    descriptor = _open_again()
    if descriptor is None:
        return []
    with open(descriptor, "rb") as journal:
        return [json.loads(line[1:]) for line in journal if line.startswith(_REMARK)]
