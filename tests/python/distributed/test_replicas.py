"""Logical replicas in one process. test_distributed.py spreads them over several."""

import pytest
from draws import Noisy, NoisyStream, draw
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import samebits
import torch
from torch import nn

pytestmark = [
    pytest.mark.usefixtures("strict"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
]


def shares(replicas, loader):
    return [list(replicas.each(batch)) for batch in loader]


@pytest.mark.parametrize(
    ("samples", "batch_size", "sizes"),
    [(8, 8, [2] * 4), (11, 12, [3, 3, 3, 2]), (5, 8, [3, 2]), (1, 8, [1]), (3, 4, [1, 1, 1])],
)
def test_a_short_batch_leaves_no_share_with_one_sample_if_it_can(samples, batch_size, sizes):
    replicas = samebits.Replicas(nn.Linear(1, 1), 4)
    (batch,) = shares(replicas, replicas.loader(range(samples), batch_size))
    assert [len(share) for share in batch] == sizes
    assert torch.cat(batch).tolist() == list(range(samples))


@pytest.mark.parametrize("workers", [0, 2])
def test_the_samples_are_those_of_a_plain_loader(workers):
    replicas = samebits.Replicas(nn.Linear(1, 1), 3)
    torch.manual_seed(1)
    plain = list(DataLoader(Noisy(20), 6, shuffle=True))
    torch.manual_seed(1)
    batches = shares(replicas, replicas.loader(Noisy(20), 6, shuffle=True, num_workers=workers))
    assert samebits.fingerprint(list(map(torch.cat, batches))) == samebits.fingerprint(plain)


def test_each_share_has_a_stream_of_its_own():
    replicas = samebits.Replicas(nn.Linear(1, 1), 3)
    batches = list(replicas.loader(range(6), 3))
    state = samebits.state_dict()
    draws = [number for batch in batches for _ in replicas.each(batch) for number in draw()]
    assert len(set(draws)) == len(draws)
    assert samebits.state_dict() == state


def test_the_gradient_is_that_of_the_whole_batch_and_accumulates():
    model = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
    x = torch.randn(11, 2, 4, 4)
    whole = model(x).square().mean()
    expected = [2 * g for g in torch.autograd.grad(whole, list(model.parameters()))]
    replicas = samebits.Replicas(model, 4)
    for batch in 2 * list(replicas.loader(TensorDataset(x), 12)):
        losses = []
        for (share,) in replicas.each(batch):
            losses.append(model(share).square().mean())
            losses[-1].backward()
    assert replicas.mean(losses) == pytest.approx(whole.item(), rel=1e-6)
    assert model.weight.grad.stride() == model.weight.stride()
    for parameter, gradient in zip(model.parameters(), expected, strict=True):
        assert (parameter.grad - gradient).abs().max() < 1e-6


@pytest.mark.parametrize("count", [1, 6, 7, 13])
def test_gradients_add_in_pairs(count):
    model = nn.Linear(500, 1, bias=False)
    rows = torch.randn(count, 500)
    replicas = samebits.Replicas(model, count)
    for (row,) in replicas.each(next(iter(replicas.loader(TensorDataset(rows), count)))):
        model(row).sum().backward()
    level = list(rows * (1 / count))
    in_turn = sum(level)
    while len(level) > 1:
        level = [sum(level[i : i + 2]) for i in range(0, len(level), 2)]
    assert torch.equal(model.weight.grad[0], level[0])
    assert count == 1 or not torch.equal(in_turn, level[0])


def test_it_holds_a_logarithm_of_the_gradients():
    def resident_bytes():
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * 4096

    # Blocks this large go back to the system when they are freed.
    model = nn.ParameterList([torch.zeros(9_000_000)])
    replicas = samebits.Replicas(model, 16)
    before, held = resident_bytes(), []
    for _ in replicas.each(next(iter(replicas.loader(range(16), 16)))):
        held.append(round((resident_bytes() - before) / model[0].nbytes))
        model[0].grad = torch.ones_like(model[0])
    assert held == [replica.bit_count() for replica in range(16)]


def test_leaving_the_loop_early_changes_nothing():
    model = nn.BatchNorm1d(2)
    replicas = samebits.Replicas(model, 2)
    model.weight.grad = gradient = torch.ones(2)
    before = samebits.fingerprint(model), samebits.state_dict()["json"].partition("loaders")[0]
    loader = replicas.loader(TensorDataset(torch.ones(4, 2)), 4, generator=torch.Generator())
    with pytest.raises(KeyError):
        for turn, (x,) in enumerate(replicas.each(next(iter(loader)))):
            model(x).sum().backward()
            {0: "fine"}[turn]
    assert model.weight.grad is gradient and model.bias.grad is None
    assert before == (
        samebits.fingerprint(model),
        samebits.state_dict()["json"].partition("loaders")[0],
    )


def test_what_does_not_fit_is_refused():
    replicas = samebits.Replicas(nn.Linear(1, 1), 8)
    sampler = DistributedSampler(range(8), 2, 0)
    for error, message, call in [
        (ValueError, "multiple of 8, such as 56 or 64", lambda: replicas.loader(range(9), 60)),
        (ValueError, r"such as 8\.", lambda: replicas.loader(range(9), 3)),
        (ValueError, "drop the Distr", lambda: replicas.loader(range(8), 8, sampler=sampler)),
        (TypeError, "has indices", lambda: replicas.loader(NoisyStream(), 8)),
        (TypeError, "must come from", lambda: replicas.each(torch.ones(8))),
        (ValueError, "0 shares, but 1 values", lambda: replicas.mean([1.0])),
        (ValueError, "at least 1", lambda: samebits.Replicas(nn.Linear(1, 1), 0)),
        (TypeError, "SyncBatchNorm", lambda: samebits.Replicas(nn.SyncBatchNorm(1), 2)),
        (ValueError, "lazy", lambda: samebits.Replicas(nn.LazyLinear(1), 2)),
        (ValueError, "must have parameters", lambda: samebits.Replicas(nn.ReLU(), 2)),
    ]:
        with pytest.raises(error, match=message):
            call()
    table = nn.Embedding(2, 2, sparse=True)
    replicas = samebits.Replicas(table, 1)
    with pytest.raises(TypeError, match="sparse=False"), samebits.disabled():
        for share in replicas.each(next(iter(replicas.loader(range(2), 2)))):
            table(share).sum().backward()
    samebits.disable()
    with pytest.raises(RuntimeError, match="samebits is off"):
        samebits.Replicas(table, 1)
