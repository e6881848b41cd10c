"""The file through which a run's processes share their verdict. It lives only in memory."""

import os

from samebits._patches import Patches
from samebits._settings import JOURNAL_VARIABLE

_ACCESS = os.O_RDWR | os.O_APPEND


def open_journal(patches: Patches) -> int:
    """A new descriptor for the inherited journal, or else for one that children will inherit."""
    path, _, name = os.environ.get(JOURNAL_VARIABLE, "").partition(",")
    try:
        # Its owner may have gone, and left its process number to another program.
        if os.readlink(path).startswith(f"/memfd:{name} "):
            return os.open(path, _ACCESS)
    except OSError:
        pass
    name = f"samebits-{os.urandom(8).hex()}"
    owned = os.memfd_create(name)
    path = f"/proc/{os.getpid()}/fd/{owned}"
    patches.on_undo(lambda: os.close(owned))
    patches.export(JOURNAL_VARIABLE, f"{path},{name}")
    return os.open(path, _ACCESS)
