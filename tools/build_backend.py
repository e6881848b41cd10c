"""scikit-build-core, asking for PyTorch only where the target environment has none."""

from typing import Any

from locate_torch import locate_torch
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    torch = [] if locate_torch() else ["torch>=2.11"]
    return [*build.get_requires_for_build_wheel(config_settings), *torch]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return get_requires_for_build_wheel(config_settings)
