"""Every reduction against a tree written in NumPy, and the promises that come with a Work."""

import contextlib
import functools
import os
import random
import signal
import socket
import struct
import time
from datetime import timedelta

import numpy as np
import pytest
import torch.distributed._functional_collectives as functional
import torch.nn.functional as F
from launch import on_ranks
from torch.nn.modules._functions import SyncBatchNorm

import samebits
import torch
import torch.distributed as dist

Op = dist.ReduceOp
PAIRWISE = {Op.SUM: np.add, Op.AVG: np.add, Op.PRODUCT: np.multiply}
PAIRWISE |= {Op.MIN: np.minimum, Op.MAX: np.maximum}
reduce_scatter_single = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)


def terms(*shape, dtype=torch.float32, seed=0):
    """Every rank's."""
    values = np.random.default_rng(seed).normal(size=(dist.get_world_size(), *shape))
    return [torch.tensor(row).to(dtype) for row in values]


def tree(tensors, op=Op.SUM):
    dtype = tensors[0].dtype
    level = [t.numpy() if dtype == torch.float64 else t.float().numpy() for t in tensors]
    while len(level) > 1:
        pairs = (level[i : i + 2] for i in range(0, len(level), 2))
        level = [functools.reduce(PAIRWISE[op], pair) for pair in pairs]
    total = level[0] / level[0].dtype.type(len(tensors)) if op == Op.AVG else level[0]
    return torch.tensor(total).to(dtype)


def own(tensors):
    return tensors[dist.get_rank()].clone()


def same(a, b):
    assert samebits.fingerprint(a) == samebits.fingerprint(b), (a, b)


def check_values():
    rank, ranks = dist.get_rank(), dist.get_world_size()
    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
        for op in PAIRWISE:
            every = terms(ranks, 7, dtype=dtype)
            dist.all_reduce(mine := own(every), op)
            same(mine, tree(every, op))
            reduce_scatter_single(part := torch.empty(7, dtype=dtype), own(every).flatten(), op)
            same(part, tree(every, op)[rank])
    for shape in [(), (0,), (1,), (ranks + 1,), (7, 200003)]:
        every = terms(*shape)
        dist.all_reduce(mine := own(every))
        same(mine, tree(every))
        dist.reduce(mine := own(every), ranks - 1)
        same(mine, tree(every) if rank == ranks - 1 else every[rank])
    if ranks > 3:
        assert not torch.equal(tree(every), functools.reduce(torch.add, every))
    dist.all_reduce(zero := torch.tensor([-0.0]))
    same(zero, torch.zeros(1))
    dist.all_reduce(odd := torch.tensor([torch.nan if rank == ranks - 1 else 1.0]), Op.MAX)
    assert odd.isnan()


def check_forms():
    rank, ranks, world = dist.get_rank(), dist.get_world_size(), dist.group.WORLD
    every, others = terms(ranks, 6), terms(ranks, 2, seed=1)
    total = tree(every)
    dist.all_reduce((mine := own(every))[:, ::2].t())
    same([mine[:, ::2], mine[:, 1::2]], [total[:, ::2], every[rank][:, 1::2]])
    dist.all_reduce(mine := own(every).requires_grad_())
    same(mine, total)
    with torch.inference_mode():
        dist.all_reduce(mine := own(every))
    same(mine, total)
    dist.all_reduce(mine := own(every), dist._make_nccl_premul_sum(0.3))
    same(mine, tree([term * 0.3 for term in every]))
    uneven = [row[:to] for to, row in enumerate(own(every))]
    dist.reduce_scatter(part := torch.empty(rank), uneven)
    same(part, total[rank, :rank])
    mine = own(every).flatten()
    reduce_scatter_single(part := mine[6 * rank : 6 * rank + 6], mine)
    same(part, total[rank])
    same(functional.all_reduce(own(every), "sum", world) + 0, total)
    both = functional.all_reduce_coalesced([own(every), own(others)], "sum", world)
    same([t + 0 for t in both], [total, tree(others)])
    with dist._coalescing_manager():
        for part, source in zip(
            both := [torch.empty(6), torch.empty(2)], (every, others), strict=True
        ):
            reduce_scatter_single(part, own(source).flatten())
    same(both, [total[rank], tree(others)[rank]])
    dist.all_reduce(count := torch.tensor(rank))
    assert count == sum(range(ranks))
    if ranks > 2:
        group = dist.new_group(list(range(1, ranks)))
        if rank > 0:
            dist.all_reduce(mine := own(every), group=group)
            same(mine, tree(every[1:]))


def check_errors():
    ranks = dist.get_world_size()
    with pytest.raises(ValueError, match=f"needs an input of {2 * ranks} elements, not 11"):
        reduce_scatter_single(torch.empty(2), torch.ones(11))
    with pytest.raises(TypeError, match="the input is Double, but the output is Float"):
        reduce_scatter_single(torch.empty(1), torch.ones(ranks, dtype=torch.float64))
    with pytest.raises(ValueError, match="needs integers"):
        dist.all_reduce(torch.ones(1), Op.BAND)
    with pytest.raises(RuntimeError, match="single memory location"):
        dist.all_reduce(torch.ones(1).expand(2))
    with pytest.raises(ValueError, match=f"no rank {ranks} among {ranks}"):
        dist.group.WORLD.reduce(torch.ones(1), ranks)


def check_order_among_other_collectives():
    delays, started = random.Random(dist.get_rank()), []
    for seed in range(30):
        time.sleep(delays.random() * 0.004)
        every = terms(50 + 997 * (seed % 3), seed=seed)
        started.append((dist.all_reduce(mine := own(every), async_op=True), mine, tree(every)))
        started.append((dist.broadcast(mine := own(every), 0, async_op=True), mine, every[0]))
    for work, mine, expected in reversed(started):
        same([work.get_future().wait(), mine], [expected, expected])
        assert work.wait() and work.is_completed()


def check_waiting():
    rank, every = dist.get_rank(), terms(200000)
    store = dist.distributed_c10d._get_default_store()
    # Rank 0's call returns before any other rank has made its own.
    if rank > 0:
        store.wait(["returned"])
    work = dist.all_reduce(mine := own(every), async_op=True)
    if rank == 0:
        assert not work.is_completed()
        with pytest.raises(RuntimeError, match="timed out"):
            work.wait(timedelta(milliseconds=1))
        store.set("returned", "")
    more = [own(every) for _ in range(20)]
    for tensor in more:
        dist.all_reduce(tensor, async_op=True)
    dist.barrier()
    same([more[-1].clone(), mine], [tree(every)] * 2)

    def reduce_again(future):  # as PowerSGD's hook does
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    twice = dist.all_reduce(own(every), async_op=True).get_future().then(reduce_again).wait()
    same(twice, tree([tree(every)] * len(every)))


def connections():
    """From the two ends of each of this process's TCP connections to the bytes it has received."""
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with (
            contextlib.suppress(OSError),
            socket.fromfd(int(name), socket.AF_INET, socket.SOCK_STREAM) as connection,
        ):
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
            ends = connection.getsockname(), connection.getpeername()
            found[ends] = struct.unpack_from("Q", info, 128)[0]
    return found


def traffic():
    """The tensors' worth that one all-reduce moves: [to a rank, from a rank]."""
    tensor = torch.ones(480000)
    before = connections()
    dist.barrier()
    dist.all_reduce(tensor)
    received = {ends: count - before[ends] for ends, count in connections().items()}
    dist.barrier()
    dist.all_gather_object(every := [None] * dist.get_world_size(), received)
    counts = [
        [sum(n for ends, n in to.items() if ends[::-1] in sender) for sender in every]
        for to in every
    ]
    return np.array(counts) / tensor.nbytes


def check_traffic():
    ranks = dist.get_world_size()
    ring = 2 * (ranks - 1) / ranks
    assert ring <= traffic()[dist.get_rank()].sum() <= 1.01 * ring


def check_machines(machines, tensors_between):
    """`machines` has each rank's."""
    os.environ["GROUP_RANK"] = machines[dist.get_rank()]
    apart = np.array([[a != b for b in machines] for a in machines])
    for level in (dist.DebugLevel.OFF, dist.DebugLevel.DETAIL):
        dist.set_debug_level(level)
        check_values()
        check_forms()
        assert traffic()[apart].sum() == pytest.approx(tensors_between, rel=0.01)
    dist.set_debug_level(dist.DebugLevel.OFF)
    torch.manual_seed(0)
    model = torch.nn.Linear(5, 3)
    replicas = samebits.Replicas(model, 2 * len(machines))
    for batch in replicas.loader(torch.randn(4 * len(machines), 5), 4 * len(machines)):
        for share in replicas.each(batch):
            model(share).square().mean().backward()
    return samebits.fingerprint(model.weight.grad)


def check_sync_batch_norm():
    """Against stock batch norm of the whole batch in float64."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    # PyTorch's Function takes a rank without samples only in float32.
    uneven, even = [3, 0, 5], [3, 3, 2]
    random_values = np.random.default_rng(2).normal
    x, dy = (torch.tensor(random_values(2, 3, (8, 4, 5, 3))).float() for _ in "xy")
    affine = torch.tensor(random_values(size=(2, 4))).float()

    def run(norm, x, dy, dtype, statistics_type):
        leaves = [t.clone().requires_grad_() for t in (x.to(dtype), *affine.to(statistics_type))]
        running = [torch.full((4,), 0.5, dtype=statistics_type) for _ in "mv"]
        y = norm(*leaves, *running)
        y.backward(dy.to(dtype))
        gradients = [torch.zeros_like(t) if t.grad is None else t.grad for t in leaves]
        return [y.detach(), *gradients, *running]

    def synchronized(*tensors):
        return SyncBatchNorm.apply(*tensors, 1e-5, 0.1, dist.group.WORLD, ranks)

    def run_ours(x, dtype, counts):
        results = run(
            synchronized, x.split(counts)[rank], dy.split(counts)[rank], dtype, torch.float32
        )
        for gradient in results[2:4]:
            dist.all_reduce(gradient)
        return results

    def whole(x, weight, bias, mean, variance):
        return F.batch_norm(x, mean, variance, weight, bias, True, 0.1, 1e-5)

    single, half = run_ours(x, torch.float32, uneven), run_ours(x, torch.float16, even)
    same(single, run_ours(x.contiguous(memory_format=torch.channels_last), torch.float32, uneven))
    assert half[0].dtype == half[1].dtype == torch.float16
    assert samebits.status().verdict == "portable"
    dist.barrier()  # the verdict is about to fall on every rank
    with samebits.disabled():
        y, dx, *rest = run(whole, x, dy, torch.float64, torch.float64)
        for results, counts, error in ((single, uneven, 1e-5), (half, even, 2e-2)):
            expected = [y.split(counts)[rank], dx.split(counts)[rank], *rest]
            torch.testing.assert_close(results, expected, rtol=error, atol=error, check_dtype=False)
    return samebits.fingerprint(single)


def check_all():
    # At this level the rounds are collectives, as they are for NCCL.
    for level in (dist.DebugLevel.OFF, dist.DebugLevel.DETAIL):
        dist.set_debug_level(level)
        for check in (check_values, check_forms, check_errors, check_order_among_other_collectives):
            check()
        check_traffic()
    dist.set_debug_level(dist.DebugLevel.OFF)
    if dist.get_world_size() > 1:
        check_waiting()
    assert samebits.status().verdict == "portable"


def lose_rank_1(how):
    if dist.get_rank() == 1:
        time.sleep(0.3 if how == "dies" else 5)
        os.kill(os.getpid(), signal.SIGKILL)
    start = time.monotonic()
    work = dist.all_reduce(torch.ones(100), async_op=True)
    for wait in (work.wait, work.get_future().wait):
        with pytest.raises(RuntimeError, match=r"allreduce_ on rank \d of 3 lost rank") as error:
            wait()
    return str(error.value), time.monotonic() - start


samebits.enable(strict=True)
for ranks in (1, 2, 5):
    on_ranks(ranks, check_all)
# Two machines of one team each send each other half of the tensor in each round.
(gradient,) = set(on_ranks(4, check_machines, "aabb", 2))
assert on_ranks(4, check_machines, "aaaa", 0) == [gradient] * 4
# The first two machines have two teams each, with 4 of the 7 slices on other machines.
on_ranks(7, check_machines, "aaabbbc", 2 * (4 * 4 / 7 + 6 / 7))
for how, limit in (("dies", 2), ("hangs", 4.5)):
    first, _, last = on_ranks(3, lose_rank_1, how, timeout=2)
    assert "lost rank 1" in first[0] + last[0] and max(first[1], last[1]) < limit, (first, last)
print(*on_ranks(3, check_sync_batch_norm))
