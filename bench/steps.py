"""A training step's time and the peak memory, on samebits over stock PyTorch.

Each figure is the median ratio of interleaved pairs of processes. Keep the machine otherwise idle.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from workloads import WORKLOADS, full

import torch

SAMEBITS = ["-m", "samebits", "run", "--strict"]


def measure(name: str) -> None:
    torch.manual_seed(0)
    model, inputs, labels = WORKLOADS[name](full)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    seconds = []
    for _ in range(16):
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds[4:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def compare(name: str, pairs: int, ours: list[str], base: list[str]) -> str:
    runs = [(run(name, *ours), run(name, *base)) for _ in range(pairs)]
    step, memory = ([a[i] / b[i] for a, b in runs] for i in (0, 1))
    spread = f"({min(step):.2f} to {max(step):.2f})"
    return f"time {statistics.median(step):.2f} {spread}, memory {statistics.median(memory):.2f}"


def run(name: str, *launcher: str) -> list[float]:
    command = [sys.executable, *launcher, __file__, "--measure", name]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return [float(word) for word in done.stdout.split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--recording", action="store_true", help="recording over plain samebits")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]!r}")
    if options.measure:
        return measure(options.measure)
    for name in options.names or WORKLOADS:
        if not options.recording:
            print(f"{name}: {compare(name, options.pairs, SAMEBITS, [])}", flush=True)
            continue
        for form, flags in (("full", []), ("light", ["--light"])):
            recording = [*SAMEBITS, "--record", "recording", *flags]
            print(
                f"{name}, {form}: {compare(name, options.pairs, recording, SAMEBITS)}", flush=True
            )


if __name__ == "__main__":
    main()
