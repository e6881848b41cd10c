"""What a build needs before anything is fetched. It must run on any system."""

import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

_TRIAL = Path(__file__).parents[1] / "cmake/compiler_trial.cc"
_GET_A_COMPILER = """Install GCC 11 or newer, or Clang 14 or newer, and name it in CXX:
  Debian, Ubuntu:  sudo apt install g++
  RHEL 9, Fedora:  sudo dnf install gcc-c++
  without root:    conda install -c conda-forge cxx-compiler
A wheel needs no compiler."""


def system_obstacle() -> str | None:
    system, machine = platform.system(), platform.machine()
    if system == "Windows":
        return "samebits does not run on native Windows. Install it in WSL2: run `wsl --install`."
    if system != "Linux":
        name = "macOS" if system == "Darwin" else system
        return f"samebits does not run on {name}. Install it in a Linux container or machine."
    if machine not in ("x86_64", "aarch64"):
        return f"samebits runs on x86-64 and AArch64, and this machine is {machine}."
    return None


def compiler_obstacle() -> str | None:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(compiler[0]) is None:
        return f"samebits needs a C++ compiler, and there is no {compiler[0]}. {_GET_A_COMPILER}"
    command = [*compiler, "-std=c++20", "-fsyntax-only", str(_TRIAL)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    complaint = done.stderr.partition("error: ")[2].partition("\n")[0] or done.stderr.strip()
    return f"{shlex.join(compiler)} cannot build samebits ({complaint}). {_GET_A_COMPILER}"
