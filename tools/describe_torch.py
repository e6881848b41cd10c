"""Writes what an adapter assumes of PyTorch: its version, and a checksum of each header that
src/torch can reach. The arguments are PyTorch's folder and the one to write to."""

import json
import re
import runpy
import sys
import zlib
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/torch"
INCLUDE = re.compile(rb'^\s*#\s*include\s*[<"](.+?)[>"]', re.MULTILINE)
# These hold the version, and the options that tell a CPU build from a CUDA one.
CONFIGURATION = re.compile(r"(/version|Config|cmake_macros|^caffe2/core/macros)\.h$")


def included_by(file: Path, headers: Path) -> set[Path]:
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    paths = (folder / name for name in names for folder in (headers, file.parent))
    return {path.resolve() for path in paths if path.is_file()}


def reachable_headers(headers: Path) -> list[Path]:
    found: set[Path] = set()
    new = {*SOURCE.rglob("*.cc"), *SOURCE.rglob("*.h")}
    while new:
        found |= new
        new = {header for file in new for header in included_by(file, headers)} - found
    return sorted(file for file in found if file.is_relative_to(headers))


def main(torch: Path, description: Path) -> None:
    headers = (torch / "include").resolve()
    names = (str(file.relative_to(headers)) for file in reachable_headers(headers))
    checksums = {
        name: zlib.crc32((headers / name).read_bytes())
        for name in names
        if not CONFIGURATION.search(name)
    }
    description.mkdir(exist_ok=True)
    (description / "headers.json").write_text(json.dumps(checksums))
    version = runpy.run_path(str(torch / "version.py"))["__version__"]
    (description / "version").write_text(version.partition("+")[0])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
