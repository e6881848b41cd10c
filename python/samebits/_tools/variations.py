"""The things that `samebits check` varies, each as another machine would."""

import os
import platform
from dataclasses import dataclass, field

from samebits import _platform
from samebits._settings import HASH_VARIABLE

Variables = dict[str, str]


@dataclass(frozen=True)
class Variation:
    name: str
    changed: Variables = field(default_factory=dict)
    baseline: Variables = field(default_factory=dict)  # if not the usual run
    other_workers: bool = False

    def describe(self) -> str:
        if self.other_workers:
            return "num_workers from 0 to 2, or to 0"
        changes = [
            f"{name}={self.baseline[name]} against {value}" if self.baseline else f"{name}={value}"
            for name, value in self.changed.items()
        ]
        return " ".join(changes) or "a second run"


def usual_variations(stock: bool) -> list[Variation]:
    threads = (
        "2" if os.environ.get("OMP_NUM_THREADS") == "1" or _platform.usable_cores() == 1 else "1"
    )
    variations = [
        Variation("nothing"),
        Variation("threads", {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}),
    ]
    if stock and not os.environ.get(HASH_VARIABLE, "").isdigit():
        variations.append(Variation("hash-order", {HASH_VARIABLE: "1"}))
    if not stock:
        variations.append(Variation("samebits-isa", {"SAMEBITS_ISA": _older_isa()}))
    older = _OLDER_X86 if platform.machine() == "x86_64" else _OLDER_ARM
    variations += [Variation(name, changed) for name, changed in older.items()]
    return [*variations, Variation("workers", other_workers=True)]


def own_variation(text: str) -> list[Variation]:
    """NAME=a,b,... compares each later value with the first."""
    name, _, values = text.partition("=")
    first, *others = values.split(",")
    if not name or not others:
        raise ValueError(f"--vary takes NAME=a,b, not {text!r}")
    return [Variation(name, {name: value}, {name: first}) for value in others]


def _older_isa() -> str:
    has_avx512 = "avx512bw" in _platform.processor_fact("flags")
    return "avx2" if has_avx512 and os.environ.get("SAMEBITS_ISA") != "avx2" else "scalar"


_OLDER_X86 = {
    "torch-isa": {
        "ATEN_CPU_CAPABILITY": "default",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "MKL_CBWR": "COMPATIBLE",
    },
    # NumPy 2.4 renamed its groups, and only warns of names that it does not know.
    "numpy-isa": {
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX2 FMA3 AVX512F AVX512_SKX AVX512_ICL "
        "AVX512_SPR"
    },
    "openblas-isa": {"OPENBLAS_CORETYPE": "Nehalem"},
    "glibc-isa": {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2"},
}
_OLDER_ARM = {
    "torch-isa": {"ATEN_CPU_CAPABILITY": "default"},
    "numpy-isa": {"NPY_DISABLE_CPU_FEATURES": "SVE"},
    "openblas-isa": {"OPENBLAS_CORETYPE": "ARMV8"},
}
