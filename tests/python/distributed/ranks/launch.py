"""Runs a function on real Gloo ranks. They are forked, since importing PyTorch takes seconds."""

import gc
import multiprocessing
import os
import pickle
import tempfile
from datetime import timedelta
from pathlib import Path

import torch._dynamo  # or each rank would, for an optimizer or a functional collective

import torch
import torch.distributed as dist

torch.set_num_threads(1)  # a pool does not survive a fork
os.environ["GLOO_SOCKET_IFNAME"] = "lo"


def _serve(folder, rank, ranks, timeout, function, args):
    store = f"file://{folder}/store"
    dist.init_process_group("gloo", store, timedelta(seconds=120), ranks, rank)
    if timeout is not None:
        # Connecting may take long on a busy machine.
        dist.barrier()
        set_timeout = getattr(dist, "set_timeout", dist.distributed_c10d._set_pg_timeout)
        set_timeout(timedelta(seconds=timeout))
    Path(folder, str(rank)).write_bytes(pickle.dumps(function(*args)))
    if timeout is None:
        dist.barrier()
        dist.destroy_process_group()


def on_ranks(ranks, function, *args, timeout=None):
    """Each rank's result. With a timeout, ranks may die, and then give None."""
    context = multiprocessing.get_context("fork")
    gc.freeze()  # a collection in a rank would copy the whole heap
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            context.Process(target=_serve, args=(folder, rank, ranks, timeout, function, args))
            for rank in range(ranks)
        ]
        for process in processes:
            process.start()
        gc.unfreeze()
        for process in processes:
            process.join()
        assert timeout or not any(process.exitcode for process in processes), function.__name__
        files = [Path(folder, str(rank)) for rank in range(ranks)]
        return [pickle.loads(file.read_bytes()) if file.exists() else None for file in files]
