"""Runs clang-tidy once on each of our C++ files.

The arguments are the program, and then configured build folders.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Nearly all of the time goes on headers, so each of these folders is checked as one file, with the
# folders in it that are not listed. Their private names must therefore differ.
MERGED = ("src/*", "src/cpu/simd", "src/torch/python", "tests/cpp", "tests/cpp/support")
# These need flags of their own, or define the same names.
APART = ("src/trace/python", "tests/cpp/spec/ulp_test.cc")
# Clang cannot read GCC's.
PRECOMPILED_HEADER = re.compile(r"-include \S+/cmake_pch\.hxx")

Command = dict[str, str]


def sources_of(file: str) -> list[str]:
    """A unity build's file includes several."""
    if "/Unity/" not in file:
        return [file]
    return re.findall(r'#include "(.*)"', Path(file).read_text())


def first_commands(builds: list[str]) -> dict[str, Command]:
    """Files in cpu/simd have one command for each instruction set."""
    commands: dict[str, Command] = {}
    for build in builds:
        for command in json.loads(Path(build, "compile_commands.json").read_text()):
            for source in sources_of(command["file"]):
                if Path(source).is_relative_to(ROOT) and not Path(source).is_relative_to(
                    ROOT / "build"
                ):
                    commands.setdefault(source, command)
    return commands


def units_of(commands: dict[str, Command], scratch: str) -> list[Command]:
    """The largest first."""
    merged = {folder for pattern in MERGED for folder in ROOT.glob(pattern)}
    groups: dict[Path, list[str]] = {}
    for source in sorted(commands):
        path = Path(source)
        is_apart = any(path.is_relative_to(ROOT / place) for place in APART)
        folder = next((parent for parent in path.parents if parent in merged), path)
        groups.setdefault(path if is_apart else folder, []).append(source)
    units = []
    for number, sources in enumerate(sorted(groups.values(), key=len, reverse=True)):
        whole = Path(scratch, f"{number}.cc")
        whole.write_text("".join(f'#include "{source}"\n' for source in sources))
        command = commands[sources[0]]
        flags = PRECOMPILED_HEADER.sub("", command["command"].rpartition(" -c ")[0])
        line = f"{flags} -c {whole}"
        units.append(command | {"file": str(whole), "command": line})
    return units


def main(program: str, builds: list[str]) -> int:
    # Clang's own omp.h is in a package that would displace other versions of it.
    gcc_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    extra = ["--extra-arg=-Wno-unknown-warning-option", f"--extra-arg=-idirafter{gcc_headers}"]
    with tempfile.TemporaryDirectory() as scratch:
        commands = units_of(first_commands(builds), scratch)
        Path(scratch, "compile_commands.json").write_text(json.dumps(commands))
        tidy = [program, "-p", scratch, f"--config-file={ROOT}/.clang-tidy", *extra]

        def is_clean(command: Command) -> bool:
            done = subprocess.run([*tidy, command["file"]], capture_output=True, text=True)
            if done.returncode != 0:
                print(done.stdout or done.stderr, flush=True)
            return done.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = list(pool.map(is_clean, commands))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
