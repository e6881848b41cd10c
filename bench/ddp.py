"""A DistributedDataParallel step's time over Gloo, on samebits over stock PyTorch.

Each figure is the median ratio of interleaved pairs of jobs, with one thread for each rank. Keep
the machine otherwise idle.
"""

import argparse
import json
import os
import time

from models import Step, training
from ratios import SAMEBITS, child_result, median_seconds, print_header, print_row, ratio
from torch.nn.parallel import DistributedDataParallel
from workloads import WORKLOADS, full

import torch
import torch.distributed as dist

ALL_REDUCE = "all-reduce"
ELEMENTS = 25 * 2**20 // 4  # as in one of DDP's buckets


def step_of(name: str) -> Step:
    if name == ALL_REDUCE:
        bucket = torch.zeros(ELEMENTS)
        return lambda: dist.all_reduce(bucket)
    torch.manual_seed(0)
    model, inputs, labels = WORKLOADS[name](full)
    return training(DistributedDataParallel(model), inputs, labels)


def measure(names: list[str]) -> None:
    dist.init_process_group("gloo")
    seconds = [median_seconds(step_of(name), calls=16) for name in names]
    if dist.get_rank() == 0:
        print(json.dumps(seconds))
    dist.destroy_process_group()
    time.sleep(0.5)  # stock PyTorch may abort if Python exits while a Gloo thread holds a tensor


def run(names: list[str], ranks: int, *launcher: str) -> list[float]:
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = ["-m", "torch.distributed.run", *meeting, f"--nproc-per-node={ranks}", __file__]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return list(child_result(*launcher, *job, "--measure", *names, environment=environment))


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
    runs = [
        (run(names, options.ranks, *SAMEBITS), run(names, options.ranks))
        for _ in range(options.pairs)
    ]
    print_header(f"On {options.ranks} ranks", "samebits")
    for i, name in enumerate(names):
        print_row(name, ratio((ours[i] for ours, _ in runs), (stock[i] for _, stock in runs)))


if __name__ == "__main__":
    main()
