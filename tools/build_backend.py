"""scikit-build-core, asking for PyTorch and nvcc only where they are needed and missing."""

from typing import Any

from locate_nvcc import PACKAGES, RUNTIME_PACKAGE, needs_packages
from locate_torch import locate_torch
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    torch = [] if locate_torch() else ["torch>=2.11"]
    # A PyTorch that is fetched here brings a CUDA runtime, at the version that it pins.
    nvcc = [*PACKAGES, *([] if torch else [RUNTIME_PACKAGE])] if needs_packages() else []
    return [*build.get_requires_for_build_wheel(config_settings), *torch, *nvcc]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return get_requires_for_build_wheel(config_settings)
