"""Prints "NVCC;RUNTIME LIBRARY;ARCHITECTURE;..." for CMake, or nothing for a build without CUDA.

The arguments are the build's SAMEBITS_CUDA and C++ compiler. A machine with a GPU must have nvcc,
as must ON.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from locate_torch import locate_torch

OLDEST = 75
USUAL = (75, 80, 90, 100, 120)  # each also serves the later ones of its major version
# CUDA's headers refuse another version's compiler, and nvcc a host compiler that is too new.
_TRIAL = "#include <cub/version.cuh>\n#include <cuda/std/type_traits>\n__global__ void trial() {}\n"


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


def nvcc_package() -> str:
    """pip puts nvcc in one folder with the headers that PyTorch brought, so it must be of their
    version. A PyTorch that is fetched with it pins that version itself."""
    header = Path(locate_torch(), "../nvidia/cu13/include/cuda_runtime_api.h")
    if not locate_torch():
        return "cuda-toolkit[nvcc,cccl]>=13"
    found = (
        re.search(r"define CUDART_VERSION +13(\d\d)\d", header.read_text())
        if header.exists()
        else None
    )
    return f"cuda-toolkit[nvcc,cccl]==13.{int(found[1]) if found else 0}.*"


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


def _trial_error(nvcc: Path, compiler: str) -> str:
    """What a small compilation says if it fails, minutes before the long one would."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.cu").write_text(_TRIAL)
        command = [str(nvcc), "-std=c++20", "-ccbin", compiler, "-c", "trial.cu"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    lines = (done.stderr + done.stdout).strip().splitlines() or ["no message"]
    return "" if done.returncode == 0 else next((x for x in lines if "error" in x), lines[0])


def find_nvcc(
    gpus: list[int], compiler: str, rejections: list[str]
) -> tuple[Path, Path, list[int]] | None:
    """The first that suits the GPUs and compiles C++20, with its runtime and the code to make."""
    for nvcc in dict.fromkeys(_candidates()):
        release = re.search(r"release (\d+)", _ask(nvcc, "--version"))
        runtime = _runtime_of(nvcc)
        if release is None or runtime is None or int(release[1]) < 12:
            continue
        if gpus and int(release[1]) > driver_major():
            continue
        if error := _trial_error(nvcc, compiler):
            rejections.append(f"{nvcc} cannot compile with {compiler}: {error}")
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
    return can_use and find_nvcc(gpus, os.environ.get("CXX", "c++"), []) is None


def main(wanted: str, compiler: str) -> str | None:
    gpus = installed_gpus()
    rejections: list[str] = []
    if found := find_nvcc(gpus, compiler, rejections):
        nvcc, runtime, codes = found
        print(nvcc, runtime, *codes, sep=";")
    elif gpus or wanted.upper() != "AUTO":
        fix = f"pip install '{nvcc_package()}'"
        if gpus and driver_major() < 13:
            fix = f"conda install -c conda-forge cuda-nvcc={max(driver_major(), 12)}"
        return "".join(f"{rejection}\n" for rejection in rejections) + (
            "samebits needs nvcc 12 or newer, and no newer than the driver, for its GPU kernels. "
            f"Get it with:\n  {fix}\nOr set SAMEBITS_CUDA=OFF to build for the CPU alone."
        )
    elif rejections:
        print(*rejections, "samebits is built for the CPU alone.", sep="\n", file=sys.stderr)
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
