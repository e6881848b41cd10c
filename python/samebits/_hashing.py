"""String hashing decides the order of sets, and is fixed before the interpreter starts."""

import sys

from samebits import _platform
from samebits._settings import HASH_VARIABLE

_has_looked = False


def warn_if_hashing_is_random() -> None:
    """Once in a process, however often samebits is enabled."""
    global _has_looked
    if _has_looked or not sys.flags.hash_randomization:
        return
    _has_looked = True
    # A script that sets the variable itself is too late, so os.environ proves nothing.
    variables = _platform.initial_environment()
    if sys.flags.ignore_environment or not variables.get(HASH_VARIABLE.encode(), b"").isdigit():
        print(
            "samebits: it is too late to fix string hashing, so the order of a set of strings will "
            f"vary between runs. Start Python with {HASH_VARIABLE}=0, or use `samebits run`; "
            "for a notebook, `samebits kernel` installs a kernel that does.",
            file=sys.stderr,
        )
