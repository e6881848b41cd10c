"""Runs clang-tidy once on each of our C++ files. The arguments are configured build folders."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Nearly all of the time goes on PyTorch's and GoogleTest's headers, so each of these folders is
# checked as one file. Their private names must therefore differ.
MERGED = ("src/torch", "src/torch/hook", "src/torch/watch", "src/torch/python", "tests/cpp")

Command = dict[str, str]


def first_commands(builds: list[str]) -> dict[str, Command]:
    """Files in cpu/simd have one command for each instruction set."""
    commands: dict[str, Command] = {}
    for build in builds:
        for command in json.loads(Path(build, "compile_commands.json").read_text()):
            if Path(command["file"]).is_relative_to(ROOT):
                commands.setdefault(command["file"], command)
    return commands


def merge_folders(commands: dict[str, Command], scratch: str) -> list[Command]:
    merged = []
    for folder in MERGED:
        parts = [
            commands.pop(file) for file in list(commands) if Path(file).parent == ROOT / folder
        ]
        whole = Path(scratch, folder.replace("/", "-") + ".cc")
        whole.write_text("".join(f'#include "{part["file"]}"\n' for part in parts))
        line = parts[0]["command"].rpartition(" -c ")[0] + f" -c {whole}"
        merged.append(parts[0] | {"file": str(whole), "command": line})
    return [*merged, *commands.values()]


def main(builds: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        commands = merge_folders(first_commands(builds), scratch)
        Path(scratch, "compile_commands.json").write_text(json.dumps(commands))
        tidy = ["clang-tidy", "-p", scratch, f"--config-file={ROOT}/.clang-tidy"]

        def is_clean(command: Command) -> bool:
            words = [*tidy, "--extra-arg=-Wno-unknown-warning-option", command["file"]]
            done = subprocess.run(words, capture_output=True, text=True)
            if done.returncode != 0:
                print(done.stdout or done.stderr, flush=True)
            return done.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = list(pool.map(is_clean, commands))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
