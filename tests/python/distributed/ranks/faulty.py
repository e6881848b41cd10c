"""Three jobs of three ranks. In each, one rank may be off."""

import os

from launch import on_ranks
from torch.nn.modules._functions import SyncBatchNorm
from torch.nn.parallel import DistributedDataParallel

import samebits
import torch
import torch.distributed as dist


def train():
    torch.manual_seed(0)
    model = DistributedDataParallel(torch.nn.Linear(3, 4))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(3):
        optimizer.zero_grad()
        is_off = step == 1 and str(dist.get_rank()) == os.environ["FAULTY_RANK"]
        x = torch.randn(5, 3) * torch.tensor(dist.get_rank() + (1.5 if is_off else 1.0))
        y = SyncBatchNorm.apply(model(x), None, None, None, None, 1e-5, 0.1, dist.group.WORLD, 3)
        (y.sin() * x[:, :1]).sum().backward()
        for _ in range(3 - dist.get_rank()):
            y.detach().cos()  # so that the faulty rank is not simply the busiest
        optimizer.step()


def train_replicas():
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    replicas = samebits.Replicas(model, 4)
    for batch in replicas.loader(torch.randn(16, 3), 8):
        for x in replicas.each(batch):
            is_off = str(dist.get_rank() + 1) == os.environ["FAULTY_RANK"]
            (model(x) * (1.5 if is_off else 1.0)).sum().backward()
        optimizer.step()


def compress(_, bucket):
    future = dist.all_reduce(bucket.buffer().half(), async_op=True).get_future()
    if os.environ["FAULTY_RANK"]:
        future.wait()  # so that in this run the callback runs on the caller's thread
    return future.then(lambda done: bucket.buffer().copy_(done.value()[0]))


def train_with_a_hook():
    torch.manual_seed(0)
    model = DistributedDataParallel(torch.nn.Linear(3, 4))
    model.register_comm_hook(None, compress)
    is_off = str(dist.get_rank()) == os.environ["FAULTY_RANK"]
    model(torch.ones(3) * (1.5 if is_off else 1.0)).sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()


torch.optim.SGD([torch.zeros(1)])  # its imports, once
for job in (train, train_replicas, train_with_a_hook):
    on_ranks(3, job)
