"""Plain DDP and FSDP2 scripts, and logical replicas. It prints what the test compares."""

import json
import sys
from pathlib import Path

from launch import on_ranks
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import TensorDataset

import samebits
import torch
import torch.distributed as dist
from torch import nn

sys.path.append(str(Path(__file__).parents[4] / "examples"))
import distributed as example


def build(*middle):
    torch.manual_seed(0)
    layers = [nn.Linear(20, 301), *middle, nn.Tanh(), nn.Linear(301, 301), nn.Linear(301, 1)]
    return nn.Sequential(*layers), torch.randn(4, 12, 20)


def fit(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    for batch in batches:
        optimizer.zero_grad()
        model(batch.chunk(dist.get_world_size())[dist.get_rank()]).square().mean().backward()
        optimizer.step()


def ddp(**options):
    model, batches = build()
    fit(DistributedDataParallel(model, **options), batches)
    return samebits.fingerprint(model)


def two_bucket_sizes():
    return [ddp(bucket_cap_mb=25), ddp(bucket_cap_mb=0.001)]


def fsdp(by_layer):
    model, batches = build()
    mesh = dist.init_device_mesh("cpu", (dist.get_world_size(),))
    for module in [model[0], model[2], model] if by_layer else [model]:
        fully_shard(module, mesh=mesh)
    fit(model, batches)
    return samebits.fingerprint([parameter.full_tensor() for parameter in model.parameters()])


def overlaps():
    """The backward pass on rank 0 gets past its first bucket before the others begin theirs."""
    model, batches = build()
    wrapped = DistributedDataParallel(model, bucket_cap_mb=0.001)
    fit(wrapped, batches)
    store = dist.distributed_c10d._get_default_store()
    loss = wrapped(batches[0]).sum()
    if dist.get_rank() == 0:
        model[0].weight.register_hook(lambda _: store.set("first layer", ""))
    else:
        store.wait(["first layer"])
    loss.backward()


def unchanged_scripts():
    digests = [*two_bucket_sizes(), ddp(gradient_as_bucket_view=True)]
    overlaps()
    sharded = [fsdp(by_layer=False), fsdp(by_layer=True)]
    dist.set_debug_level(dist.DebugLevel.DETAIL)  # the rounds are collectives, as for NCCL
    return {"ddp": [*digests, ddp()], "fsdp": [*sharded, fsdp(by_layer=True)]}


def ddp_with_batch_norm():
    model, batches = build(nn.BatchNorm1d(301))
    fit(DistributedDataParallel(model), batches)
    return samebits.fingerprint(model)


class Branching(nn.Module):
    """Only some shares use one layer, and none another, which weight decay would move."""

    def __init__(self):
        super().__init__()
        self.body = build(nn.BatchNorm1d(301), nn.Dropout())[0]
        # The first is large enough to travel in several segments.
        self.rare = nn.Sequential(nn.Linear(20, 30000), nn.Linear(30000, 20))
        self.unused = nn.Linear(2, 2)

    def forward(self, x):
        return self.body(self.rare(x) if x[0, 0] > 1 else x)


def replicated(count, is_plain=False):
    model, batches = build(nn.BatchNorm1d(301)) if is_plain else (Branching(), torch.randn(45, 20))
    replicas = samebits.Replicas(model, count)
    optimizer = torch.optim.SGD(model.parameters(), 0.05, 0.9, weight_decay=0 if is_plain else 0.1)
    dataset = TensorDataset(batches.view(-1, 20))
    loader = replicas.loader(dataset, 12 if is_plain else 3 * count, shuffle=not is_plain)
    means = []
    for _ in range(1 if is_plain else 2):
        for batch in loader:
            optimizer.zero_grad()
            losses = []
            for (x,) in replicas.each(batch):
                losses.append(model(x).square().mean())
                losses[-1].backward()
            optimizer.step()
            means.append(replicas.mean(losses))
        if dist.get_rank() == 0:
            torch.rand(3)
    assert is_plain or (model.unused.weight.grad is None and len(set(means)) == len(means))
    return samebits.fingerprint(model if is_plain else [model, torch.tensor(means)])


def refusals():
    messages = []
    try:
        samebits.Replicas(nn.Linear(1, 1), 2)
    except ValueError as error:
        messages.append(str(error))
    replicas = samebits.Replicas(nn.Linear(1, 1), 3)
    generator = torch.Generator().manual_seed(dist.get_rank())
    try:
        list(replicas.each(next(iter(replicas.loader(range(9), 3, generator=generator)))))
    except RuntimeError as error:
        messages.append(str(error))
    return messages


def logical_replicas():
    torch.manual_seed(0)
    results = {"example": samebits.fingerprint(example.train(3, None, torch.device("cpu")))}
    results |= {"four": replicated(4, is_plain=True), "seven": replicated(7)}
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    return results | {"seven by collectives": replicated(7)}


results = {"stock": on_ranks(3, two_bucket_sizes)[0]}
samebits.enable(strict=True)
results["unchanged"] = on_ranks(3, unchanged_scripts)
results["ddp on four"] = on_ranks(4, ddp_with_batch_norm)[0]
results["replicas"] = [own for ranks in (1, 2, 3, 4) for own in on_ranks(ranks, logical_replicas)]
results["refusals"] = on_ranks(3, refusals)
print(json.dumps(results))
