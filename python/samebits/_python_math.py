"""Makes Python's `**` and `math` correctly rounded, and so the same on every machine.

Optimizers and schedules compute their rates with them, and the last bit of the C library's results
depends on its version and on the CPU. The interpreter's calls are redirected below Python, so every
function and number is still the object that it was.
"""

from __future__ import annotations

import sys

from samebits import _libm
from samebits._patches import Patches

# The first is the interpreter itself, and the last computes the quantiles of `NormalDist`.
_CALLERS = ("builtins", "math", "cmath", "_statistics")


def round_math_correctly(patches: Patches) -> None:
    patches.on_undo(_libm.restore)
    for name in _CALLERS:
        _redirect_when_imported(patches, name)


def _redirect_when_imported(patches: Patches, name: str) -> None:
    def redirect() -> None:
        module = sys.modules[name]
        if module is not None and not _libm.redirect(module):
            print(
                f"samebits: cannot reach the C library's functions in this Python's `{name}`: "
                "float64 training may differ between machines",
                file=sys.stderr,
            )

    patches.when_imported(name, redirect)
