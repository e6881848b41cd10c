"""Runs train_digits.py on stock PyTorch and on samebits, as if on several machines."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

SCRIPT = str(Path(__file__).with_name("train_digits.py"))
COMMANDS = {
    "stock PyTorch": [sys.executable, SCRIPT],
    "samebits": [sys.executable, "-m", "samebits", "run", "--strict", SCRIPT],
}

# What holds PyTorch, its libraries and samebits to an older instruction set.
INSTRUCTION_SETS = {
    "best": "",
    "AVX2": "ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_CBWR=AVX2 SAMEBITS_ISA=avx2",
    "oldest": "ATEN_CPU_CAPABILITY=default ONEDNN_MAX_CPU_ISA=SSE41 MKL_CBWR=COMPATIBLE "
    "SAMEBITS_ISA=scalar",
}


def machines() -> list[tuple[int, str]]:
    has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text()
    return [(2, "best"), (1, "best"), (3, "best"), *[(2, "AVX2")] * has_avx512, (2, "oldest")]


def train(
    command: list[str], threads: int, isa: str, on_progress: Callable[[float], None]
) -> list[str]:
    """Returns the digest of the weights, the accuracy and the seconds."""
    settings = f"OMP_NUM_THREADS={threads} MKL_DYNAMIC=FALSE {INSTRUCTION_SETS[isa]}"
    environment = os.environ | dict(pair.split("=") for pair in settings.split())
    lines = []
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if line.startswith("epoch"):
                done, total = line.partition(":")[0].split()[1::2]
                on_progress(int(done) / int(total))
    if process.returncode != 0:
        sys.exit("".join(lines))
    return next(line for line in lines if line.startswith("weights")).split()[1::2]


def main() -> None:
    console = Console()
    runs = [(name, *machine) for machine in machines() for name in COMMANDS]
    results: dict[str, list[list[str]]] = {name: [] for name in COMMANDS}
    last_said = time.monotonic()
    with Progress(console=console, transient=True) as progress:
        bar = progress.add_task("", total=len(runs))
        for number, (name, threads, isa) in enumerate(runs):
            label = f"{name}, threads {threads}, {isa} instructions"
            progress.update(bar, description=label)

            def advance(share: float, finished: int = number) -> None:
                nonlocal last_said
                progress.update(bar, completed=finished + share)
                # The bar is drawn only on a terminal.
                if not console.is_terminal and time.monotonic() > last_said + 2:
                    console.print(f"run {finished + 1} of {len(runs)}: {share:.0%}")
                    last_said = time.monotonic()

            result = train(COMMANDS[name], threads, isa, advance)
            results[name].append([str(threads), isa, *result])
            console.print(f"{label}: weights {result[0]}", highlight=False)

    table = Table("", "threads", "instructions", "weights", "accuracy", "seconds")
    table.title = "One script, one seed"
    for name, rows in results.items():
        for number, row in enumerate(rows):
            table.add_row("" if number else name, *row, end_section=row is rows[-1])
    console.print(table)
    distinct = {name: len({row[2] for row in rows}) for name, rows in results.items()}
    for name, count in distinct.items():
        models = "one model" if count == 1 else f"{count} different models"
        console.print(f"{name}: {models} from {len(results[name])} runs", highlight=False)
    sys.exit(0 if distinct["samebits"] == 1 else 1)


if __name__ == "__main__":
    main()
