"""scikit-build-core, asking for PyTorch and nvcc only where they are needed and missing."""

from typing import Any

from locate_nvcc import needs_packages, nvcc_package
from locate_torch import locate_torch
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    torch = [] if locate_torch() else ["torch>=2.11"]
    nvcc = [nvcc_package()] if needs_packages() else []
    return [*build.get_requires_for_build_wheel(config_settings), *torch, *nvcc]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return get_requires_for_build_wheel(config_settings)
