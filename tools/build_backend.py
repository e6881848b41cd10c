"""scikit-build-core, asking for PyTorch and nvcc only where they are needed and missing."""

import sys
from typing import Any

from check_machine import compiler_obstacle, system_obstacle
from locate_nvcc import needs_packages, nvcc_package
from locate_torch import locate_torch
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403

if _obstacle := system_obstacle():
    sys.exit(_obstacle)


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    if obstacle := compiler_obstacle():
        sys.exit(obstacle)
    torch = [] if locate_torch() else ["torch>=2.10"]
    nvcc = [nvcc_package()] if needs_packages() else []
    return [*build.get_requires_for_build_wheel(config_settings), *torch, *nvcc]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return get_requires_for_build_wheel(config_settings)
