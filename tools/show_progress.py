"""Runs a long build, and says every few seconds how far it is. A failure shows all its output."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

INTERVAL = 2
STAGES = {
    r"\[(\d+)/(\d+)\] ": r"compiling: \1 of \2 files are done",
    r"Building samebits": "configuring",
    r"pip install": "fetching PyTorch and other packages",
}


def stage_in(output: str) -> str:
    for pattern, words in STAGES.items():
        if matches := list(re.finditer(pattern, output)):
            return matches[-1].expand(words)
    return "starting"


def main(command: list[str]) -> int:
    start = time.monotonic()
    before, after = ("\r\x1b[K", "") if sys.stdout.isatty() else ("", "\n")
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while True:
            try:
                status = process.wait(INTERVAL)
                break
            except subprocess.TimeoutExpired:
                minutes, seconds = divmod(int(time.monotonic() - start), 60)
                stage = stage_in(Path(log.name).read_text(errors="replace"))
                print(f"{before}{minutes}:{seconds:02}  {stage}", end=after, flush=True)
        print(before, end="", flush=True)
        if status != 0:
            sys.stderr.buffer.write(Path(log.name).read_bytes())
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
