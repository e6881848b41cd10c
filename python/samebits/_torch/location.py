"""Finds the line to blame."""

import contextlib
import os
import sys
import sysconfig
import traceback

import samebits
import torch

_FRAMEWORK = tuple(os.path.dirname(str(module.__file__)) + os.sep for module in (torch, samebits))
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")


def user_line() -> str:
    """The innermost "file:line" in the user's own code, or failing that outside PyTorch."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_stack(sys._getframe())
        if not frame.f_code.co_filename.startswith(_FRAMEWORK)
    ]
    own = [(file, line) for file, line in lines if not _is_installed(file)]
    if not lines:
        return ""
    file, line = (own or lines)[0]
    with contextlib.suppress(OSError):  # the working directory may have been deleted
        file = file.removeprefix(os.getcwd() + os.sep)
    return f"{os.fsencode(file).decode(errors='replace')}:{line}"


def _is_installed(file: str) -> bool:
    return file.startswith(_LIBRARIES) or "/site-packages/" in file or "/dist-packages/" in file
