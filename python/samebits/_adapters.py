"""Chooses the compiled adapter for the installed PyTorch, before any of it is loaded."""

import json
import shlex
import sys
import zlib
from pathlib import Path

import samebits

_PACKAGE = Path(__file__).parent
_OLDEST = (2, 10)


def find_adapter() -> Path:
    """The folder with `_native`. Raises ImportError, with the way out, if none is safe."""
    import torch

    running = str(torch.__version__).partition("+")[0]
    major, minor = _minor_version(running)
    folder = _PACKAGE / f"lib/torch-{major}.{minor}"
    if not folder.is_dir():
        versions = (path.read_text() for path in _PACKAGE.glob("lib/torch-*/version"))
        raise _refusal(", ".join(sorted(versions, key=_minor_version)), running)
    built = (folder / "version").read_text()
    # Where every header is the same, a new build would be this one.
    if built != running and (header := _changed_header(folder, Path(torch.__file__).parent)):
        raise _refusal(f"{built}, which has another {header}", running)
    return folder


def _minor_version(version: str) -> tuple[int, int]:
    major, minor, *_ = version.split(".")
    return int(major), int(minor)


def _changed_header(adapter: Path, torch: Path) -> str | None:
    checksums: dict[str, int] = json.loads((adapter / "headers.json").read_text())
    for name, checksum in checksums.items():
        try:
            with open(f"{torch}/include/{name}", "rb", buffering=0) as header:
                if zlib.crc32(header.read()) != checksum:
                    return name
        except FileNotFoundError:
            return name
    return None


def _refusal(built: str, running: str) -> ImportError:
    if _minor_version(running) < _OLDEST:
        words = ["torch>={}.{}".format(*_OLDEST)]
    else:
        source = _PACKAGE / f"samebits-{samebits.__version__}.tar.gz"
        words = ["--force-reinstall", "--no-deps", "--no-cache-dir", str(source)]
    return ImportError(
        f"this samebits was built for PyTorch {built}, but PyTorch {running} is installed. "
        f"To fix it, run: {shlex.join([sys.executable, '-m', 'pip', 'install', *words])}"
    )
