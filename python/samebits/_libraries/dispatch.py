"""NumPy chooses its own loops by the CPU. This holds it to AVX2, or to plain NEON."""

from __future__ import annotations

import os
import sys

from samebits._libraries import pins
from samebits._patches import Patches

_ENABLE, _DISABLE = "NPY_ENABLE_CPU_FEATURES", "NPY_DISABLE_CPU_FEATURES"


def pin_numpy(patches: Patches) -> None:
    """Runs after `numpy.version`, which NumPy imports before its compiled core."""
    if pins.came_too_late("numpy") or not pins.CAN_PIN:
        return
    version = tuple(int(part) for part in sys.modules["numpy.version"].version.split(".")[:2])
    if version < (1, 26):
        return pins.note_limit("NumPy before 1.26 cannot be pinned")
    if not pins.IS_X86:
        features = "ASIMD"
    elif version >= (2, 4):
        features = "X86_V3"
    else:
        features = "SSSE3 SSE41 POPCNT SSE42 AVX F16C FMA3 AVX2"
    if own := next((name for name in (_ENABLE, _DISABLE) if os.environ.get(name)), None):
        return patches.when_imported("numpy.dtypes", lambda: _review_own_choice(own))
    # NumPy refuses both variables at once, so a child given the other must not inherit this.
    os.environ[_ENABLE] = features
    patches.when_imported("numpy.dtypes", lambda: os.environ.pop(_ENABLE, None))  # type: ignore[arg-type]


def _review_own_choice(variable: str) -> None:
    core = (
        sys.modules.get("numpy._core._multiarray_umath")
        or sys.modules["numpy.core._multiarray_umath"]
    )
    active = [name for name in core.__cpu_dispatch__ if core.__cpu_features__[name]]
    has_avx2 = core.__cpu_features__.get("X86_V3", core.__cpu_features__["AVX2"])
    has_more = any(name.startswith(("AVX512", "X86_V4", "SVE", "ASIMDHP")) for name in active)
    if has_more or has_avx2 != pins.IS_X86:
        pins.note_limit(f"{variable} overrides the pin of NumPy's instruction set")
