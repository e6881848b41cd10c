"""Builds dist/'s manylinux wheel for this Python, with an adapter for each PyTorch minor version.

Each adapter comes from an ordinary source build. Those share a build folder, so all else is
compiled once. Only one PyTorch is on the disk at a time, and only the files that a build reads.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from locate_nvcc import USUAL
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[1]
SUPPORTED = ("2.10", "2.11", "2.12", "2.13", "2.14", "2.15", "2.16")
TORCH_LIBRARIES = ("libc10.so", "libtorch_cpu.so", "libtorch_python.so")
TORCH_FILES = ("torch/version.py", "torch/include/", *(f"torch/lib/{x}" for x in TORCH_LIBRARIES))
SIZE_LIMIT = 100_000_000  # PyPI's


def run(module: str, *words: object, **variables: str) -> None:
    command = [sys.executable, "-m", module, *map(str, words)]
    if subprocess.run(command, env=os.environ | variables).returncode != 0:
        sys.exit(f"The wheel was not built: `{module} {words[0]}` failed.")


def for_machine(machine: str) -> list[str]:
    return ["--only-binary", ":all:", "--platform", f"manylinux_2_28_{machine}"]


def newest_patches(minors: list[str], machine: str) -> list[Version]:
    """The newest PyTorch versions leave the oldest Pythons out."""
    command = [sys.executable, "-m", "pip", "index", "versions", "torch", *for_machine(machine)]
    listing = subprocess.check_output(command, text=True).partition("Available versions:")[2]
    published = sorted(map(Version, listing.partition("\n")[0].split(",")))
    newest = {f"{version.major}.{version.minor}": version for version in published}
    if unknown := [minor for minor in minors if minor not in newest]:
        sys.exit(
            f"There is no PyTorch {unknown[0]} for this Python. TORCH_VERSIONS takes minor "
            f'versions, such as "{" ".join(list(newest)[-2:])}".'
        )
    return [newest[minor] for minor in minors or SUPPORTED if minor in newest]


def fetch_torch(version: Version, machine: str, folder: Path) -> Path:
    words = ["--quiet", "--no-deps", "--no-cache-dir", *for_machine(machine)]
    run("pip", "download", *words, "--dest", folder, f"torch=={version}")
    (archive,) = folder.glob("torch-*.whl")
    with zipfile.ZipFile(archive) as wheel:
        wheel.extractall(folder, [x for x in wheel.namelist() if x.startswith(TORCH_FILES)])
    archive.unlink()
    return folder / "torch"


def build_for(torch: Path, machine: str, folder: Path) -> Path:
    python = f"{sys.version_info.major}{sys.version_info.minor}"
    settings = [
        f"build-dir={ROOT}/build/wheel-{machine}-{python}",
        f"cmake.define.SAMEBITS_TORCH_ROOT={torch}",
    ]
    variables = {
        "SAMEBITS_CUDA": os.environ.get("SAMEBITS_CUDA", "ON"),
        "SAMEBITS_CUDA_ARCHITECTURES": ";".join(map(str, USUAL)),
    }
    if machine != platform.machine():
        settings.append(f"cmake.toolchain-file={ROOT}/cmake/{machine}.cmake")
        variables |= {
            "SAMEBITS_CUDA": "OFF",
            "_PYTHON_HOST_PLATFORM": f"linux-{machine}",
            "SETUPTOOLS_EXT_SUFFIX": f".cpython-{python}-{machine}-linux-gnu.so",
        }
    words = ["--verbose", "--no-deps", "--no-build-isolation", "--wheel-dir", str(folder)]
    words += [f"--config-settings={setting}" for setting in settings]
    run("pip", "wheel", *words, ROOT, **variables)
    (wheel,) = folder.glob("samebits-*.whl")
    return wheel


def warn_of_new_driver(contents: Path) -> None:
    for library in contents.glob("*/samebits/lib/libsamebits_cuda.so"):
        release = re.search(rb"\n\.version (\d+)\.", library.read_bytes())
        if release and int(release[1]) >= 9:  # the PTX of CUDA 13
            print("This wheel's GPU kernels need a CUDA 13 driver. To serve CUDA 12's too, set")
            print("CUDACXX to nvcc 12.8 or 12.9, which conda-forge has as cuda-nvcc.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minors", nargs="*", metavar="TORCH", help="by default all that fit")
    parser.add_argument("--machine", choices=("x86_64", "aarch64"), default=platform.machine())
    parser.add_argument("--into", type=Path, default=ROOT / "dist")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        contents = Path(scratch, "contents")
        for version in newest_patches(options.minors, options.machine):
            print(f"== The adapter for PyTorch {version}", flush=True)
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                torch = fetch_torch(version, options.machine, Path(folder))
                run(
                    "wheel",
                    "unpack",
                    "-d",
                    contents,
                    build_for(torch, options.machine, Path(folder)),
                )
        run("wheel", "pack", "-d", scratch, *contents.iterdir())
        (whole,) = Path(scratch).glob("*.whl")
        if whole.stat().st_size > SIZE_LIMIT:
            sys.exit(f"The wheel has {whole.stat().st_size:,} bytes, which is over PyPI's limit.")
        excluded = [f"--exclude={library}" for library in TORCH_LIBRARIES]
        run("auditwheel", "repair", *excluded, "--wheel-dir", options.into, whole)
        warn_of_new_driver(contents)


if __name__ == "__main__":
    main()
