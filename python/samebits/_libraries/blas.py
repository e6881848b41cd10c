"""Checks the BLAS that NumPy or SciPy has loaded. OpenBLAS is pinned by its variables."""

from __future__ import annotations

import os
import sys

from samebits._libraries import pins
from samebits._patches import Patches

_THREAD_VARIABLES = {
    "openblas": "OPENBLAS_NUM_THREADS",
    "mkl": "MKL_NUM_THREADS",
    "blis": "BLIS_NUM_THREADS",
}


def review_blas(patches: Patches) -> None:
    """Threads can be limited after loading, which serves a late start and other kinds of BLAS."""
    if not pins.came_too_late("numpy") and _is_wheels_openblas():
        return
    from threadpoolctl import ThreadpoolController

    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        # PyTorch's own copy serves only ops that are reported anyway.
        if "/torch" in os.path.dirname(library.filepath):
            continue
        kind, threads = library.internal_api, library.num_threads
        if kind != "openblas":
            pins.note_limit(f"the kernels of {kind}, which is NumPy's BLAS, cannot be pinned")
        # This would limit PyTorch's threads too.
        if getattr(library, "threading_layer", "") in ("openmp", "intel", "gnu"):
            pins.note_limit(f"{kind} runs on OpenMP, so its threads cannot be pinned")
        elif threads != 1 and os.environ.get(_THREAD_VARIABLES.get(kind, ""), "1") == "1":
            library.set_num_threads(1)
            patches.on_undo(lambda library=library, n=threads: library.set_num_threads(n))  # type: ignore[misc]


def _is_wheels_openblas() -> bool:
    config = getattr(sys.modules.get("numpy.__config__"), "CONFIG", {})
    return bool(
        config.get("Build Dependencies", {}).get("blas", {}).get("name") == "scipy-openblas"
    )
