"""Holds native libraries to one instruction set and one thread, through their own switches."""

from __future__ import annotations

import os
import sys

from samebits._hazards._observer import cpu_level
from samebits._patches import Patches

IS_X86 = os.uname().machine == "x86_64"
HAS_AVX2, HAS_AVX512 = cpu_level() >= 3, cpu_level() >= 4
CAN_PIN = HAS_AVX2 or not IS_X86
OPENBLAS_CORE = "Haswell" if IS_X86 else "ARMV8"
# As they are imported, and as people call them.
LIBRARIES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "cv2": "OpenCV",
    "PIL": "Pillow",
    "numba": "Numba",
}

_limits: list[str] = []
_is_pinning = False
_imported_earlier: set[str] = set()
_loaded_pinned: set[str] = set()  # which they stay, through `disable` and `enable`


def note_limit(text: str) -> None:
    if text not in _limits:
        _limits.append(text)


def came_too_late(library: str) -> bool:
    return library in _imported_earlier


def versions() -> dict[str, str]:
    """Of the libraries that are loaded."""
    return {
        name: str(getattr(sys.modules[module], "__version__", "unknown"))
        for module, name in LIBRARIES.items()
        if sys.modules.get(module) is not None
    }


def limits_note() -> list[str]:
    """One line, if some library may compute other bits on another machine."""
    if not _is_pinning:
        return []
    limits = list(_limits)
    for variable, (library, value) in _variables().items():
        own = os.environ.get(variable, value)
        if own.lower() != value.lower() and sys.modules.get(library) is not None:
            limits.append(f"{variable}={own} overrides the pin to {value or 'none'}")
    if not limits:
        return []
    return [
        f"samebits: note: work outside PyTorch may differ between machines: {'; '.join(limits)}"
    ]


def _variables() -> dict[str, tuple[str, str]]:
    """Each with the library that reads it as it loads, and its value."""
    variables = {"OPENBLAS_NUM_THREADS": ("numpy", "1")}
    if CAN_PIN:
        variables["OPENBLAS_CORETYPE"] = ("numpy", OPENBLAS_CORE)
        variables["NUMBA_CPU_NAME"] = ("numba", "haswell" if IS_X86 else "generic")
        variables["NUMBA_CPU_FEATURES"] = ("numba", "")
    # OpenCV complains if it is asked to disable what the CPU lacks.
    if HAS_AVX512:
        variables["OPENCV_CPU_DISABLE"] = ("cv2", "AVX512-SKX")
    return variables


def export_pins(patches: Patches) -> None:
    patches.replace(sys.modules[__name__], "_is_pinning", True)
    patches.on_undo(_limits.clear)
    patches.on_undo(_imported_earlier.clear)
    for variable, (_, value) in _variables().items():
        if variable not in os.environ:
            patches.export(variable, value)
    if not CAN_PIN:
        note_limit("this CPU lacks AVX2, so the libraries cannot be pinned to it")
    _imported_earlier.update(set(LIBRARIES).intersection(sys.modules) - {"PIL"} - _loaded_pinned)
    for name in set(LIBRARIES) - _imported_earlier:
        patches.when_imported(name, lambda name=name: _loaded_pinned.add(name))  # type: ignore[misc]
    if late := ", ".join(LIBRARIES[name] for name in LIBRARIES if came_too_late(name)):
        note_limit(
            f"{late} loaded before samebits could pin the instruction set (use samebits run)"
        )
