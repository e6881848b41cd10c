"""Runs clang-tidy once on each of our C++ files. The arguments are configured build folders."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def first_commands(builds: list[str]) -> dict[str, object]:
    """Files in cpu/simd have one command for each instruction set."""
    commands: dict[str, object] = {}
    for build in builds:
        for command in json.loads(Path(build, "compile_commands.json").read_text()):
            if Path(command["file"]).is_relative_to(ROOT):
                commands.setdefault(command["file"], command)
    return commands


def main(builds: list[str]) -> int:
    commands = first_commands(builds)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def is_clean(file: str) -> bool:
            command = ["clang-tidy", "-p", folder, "--extra-arg=-Wno-unknown-warning-option", file]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                print(done.stdout or done.stderr, flush=True)
            return done.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = list(pool.map(is_clean, commands))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
