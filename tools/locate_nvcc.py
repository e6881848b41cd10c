"""Prints "NVCC;RUNTIME LIBRARY;ARCHITECTURE;..." for CMake, or nothing for a build without CUDA.

The argument is the build's SAMEBITS_CUDA. A machine with a GPU must have nvcc, as must ON.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from locate_torch import locate_torch

OLDEST = 75
USUAL = (75, 80, 90, 100, 120)  # each also serves the later ones of its major version
PACKAGES = [f"nvidia-{name}==13.0.*" for name in ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-cccl")]
RUNTIME_PACKAGE = "nvidia-cuda-runtime==13.0.*"


def installed_gpus() -> list[int]:
    """Compute capabilities, such as 86."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return []
    found = set()
    for index in range(count.value):
        driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), index)
        found.add(10 * major.value + minor.value)
    return sorted(capability for capability in found if capability >= OLDEST)


def driver_major() -> int:
    """The newest major version of CUDA that the driver runs."""
    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def _candidates() -> list[Path]:
    homes = [os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_PATH")]
    named = [os.environ.get("CUDACXX", ""), *(f"{home}/bin/nvcc" for home in homes if home)]
    # pip's are beside PyTorch, or in the build's own environment.
    folders = [os.path.dirname(locate_torch()), *sys.path]
    from_pip = [f"{folder}/nvidia/cu13/bin/nvcc" for folder in folders if folder]
    found = [*named, shutil.which("nvcc"), "/usr/local/cuda/bin/nvcc", *from_pip]
    return [Path(path).resolve() for path in found if path and os.access(path, os.X_OK)]


def _runtime_of(nvcc: Path) -> Path | None:
    for folder in ("lib64", "lib", "targets/*/lib", "lib/*-linux-gnu", "../*-linux-gnu"):
        for library in nvcc.parent.parent.glob(f"{folder}/libcudart_static.a"):
            return library.resolve()
    return None


def _ask(nvcc: Path, flag: str) -> str:
    return subprocess.run([nvcc, flag], capture_output=True, text=True).stdout


def find_nvcc(gpus: list[int]) -> tuple[Path, Path, list[int]] | None:
    """The first that has C++20 and suits the GPUs, with its runtime and the code to make."""
    for nvcc in _candidates():
        release = re.search(r"release (\d+)", _ask(nvcc, "--version"))
        runtime = _runtime_of(nvcc)
        if release is None or runtime is None or int(release[1]) < 12:
            continue
        if gpus and int(release[1]) > driver_major():
            continue
        known = [int(code) for code in re.findall(r"sm_(\d+)", _ask(nvcc, "--list-gpu-code"))]
        # A GPU that is newer than nvcc runs the PTX.
        return nvcc, runtime, [code for code in gpus or USUAL if code in known] or [OLDEST]
    return None


def needs_packages() -> bool:
    """Whether the build should fetch NVIDIA's pip packages."""
    wanted = os.environ.get("SAMEBITS_CUDA", "AUTO").upper()
    gpus = [] if wanted == "OFF" else installed_gpus()
    can_use = driver_major() >= 13 if gpus else wanted == "ON"
    return can_use and find_nvcc(gpus) is None


def main(wanted: str) -> str | None:
    gpus = installed_gpus()
    if found := find_nvcc(gpus):
        nvcc, runtime, codes = found
        print(nvcc, runtime, *codes, sep=";")
    elif gpus or wanted.upper() != "AUTO":
        fix = "pip install " + " ".join(f"'{package}'" for package in PACKAGES)
        if gpus and driver_major() < 13:
            fix = f"conda install -c conda-forge cuda-nvcc={max(driver_major(), 12)}"
        return (
            "samebits needs nvcc 12 or newer, and no newer than the driver, for its GPU kernels. "
            f"Get it with:\n  {fix}\nOr set SAMEBITS_CUDA=OFF to build for the CPU alone."
        )
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
