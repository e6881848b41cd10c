"""Finds the line to blame."""

import os
import sys

FRAMEWORK, LIBRARY, USER = range(3)
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


def owner_of(file: str) -> int:
    folders = (getattr(sys.modules.get(name), "__path__", ()) for name in ("torch", "samebits"))
    if any(file.startswith(path + os.sep) for paths in folders for path in paths):
        return FRAMEWORK
    return LIBRARY if _is_installed(file) or file.startswith(_STANDARD_LIBRARY) else USER


def is_standard_library(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and not _is_installed(file)


def location(file: str, line: int) -> str:
    try:  # noqa: SIM105 (importing contextlib would slow every child process down)
        file = file.removeprefix(os.getcwd() + os.sep)
    except OSError:  # the working directory may have been deleted
        pass
    return f"{os.fsencode(file).decode(errors='replace')}:{line}"


def user_line() -> str:
    """The innermost "file:line" in the user's own code, or failing that outside PyTorch."""
    import traceback

    lines = (
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe())
    )
    file, line = max(lines, key=lambda entry: owner_of(entry[0]))
    return "" if owner_of(file) == FRAMEWORK else location(file, line)


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file
