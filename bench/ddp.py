"""A DistributedDataParallel step's time over Gloo, on samebits over stock PyTorch.

Each figure is the median ratio of interleaved pairs of jobs, with one thread for each rank. Keep
the machine otherwise idle.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from workloads import WORKLOADS, full

import torch

ALL_REDUCE = "all-reduce"
ELEMENTS = 25 * 2**20 // 4  # as in one of DDP's buckets


def training_step(name: str) -> Callable[[], object]:
    torch.manual_seed(0)
    model, inputs, labels = WORKLOADS[name](full)
    wrapped = DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(wrapped(inputs), labels).backward()
        optimizer.step()

    return step


def median_seconds(name: str) -> float:
    bucket = torch.zeros(ELEMENTS)
    step = (lambda: dist.all_reduce(bucket)) if name == ALL_REDUCE else training_step(name)
    seconds = []
    for _ in range(16):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[4:])


def measure(names: list[str]) -> None:
    dist.init_process_group("gloo")
    seconds = [median_seconds(name) for name in names]
    if dist.get_rank() == 0:
        print(json.dumps(seconds))
    dist.destroy_process_group()


def run(names: list[str], ranks: int, *launcher: str) -> list[float]:
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = ["-m", "torch.distributed.run", *meeting, f"--nproc-per-node={ranks}", __file__]
    done = subprocess.run(
        [sys.executable, *launcher, *job, "--measure", *names],
        env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        sys.exit(done.stderr)
    return list(json.loads(done.stdout))


def main() -> None:
    known = [*WORKLOADS, ALL_REDUCE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(known))
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no workload {unknown[0]!r}")
    names = options.names or ["mlp", "cnn", "transformer", ALL_REDUCE]
    if options.measure:
        return measure(names)
    ours = ["-m", "samebits", "run", "--strict"]
    runs = [
        (run(names, options.ranks, *ours), run(names, options.ranks)) for _ in range(options.pairs)
    ]
    for i, name in enumerate(names):
        ratios = [a[i] / b[i] for a, b in runs]
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name} on {options.ranks} ranks: time {statistics.median(ratios):.2f} {spread}")


if __name__ == "__main__":
    main()
