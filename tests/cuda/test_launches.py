"""What a step asks of the GPU, from the mock's log: launches, waits and copies to the host."""

import pytest
import torch.nn.functional as F
from mock_log import IS_MOCK, copies_to_host, launches, waits
from workloads import WORKLOADS, small

import samebits
import torch
from torch import nn


def step_of(name, gpu, mixed):
    model, inputs, labels = (x.to(gpu) for x in WORKLOADS[name](small))
    optimizer = torch.optim.Adam(model.parameters(), fused=mixed or None)
    scaler = torch.amp.GradScaler(enabled=mixed)

    def step():
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.float16, mixed):
            loss = F.cross_entropy(model(inputs + torch.randint_like(inputs, 2)), labels)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

    step()
    return step


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("mixed", [False, True], ids=["float32", "mixed"])
def test_a_step_never_waits_or_copies_to_the_host(name, mixed, gpu, request):
    """So it does neither more often than stock PyTorch's."""
    step = step_of(name, gpu, mixed)
    if not IS_MOCK:
        torch.cuda.set_sync_debug_mode("error")
        request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
        return step()
    log = request.getfixturevalue("log")
    lines = log.of(step)
    assert launches(lines) > 0 and (waits(lines), copies_to_host(lines)) == (0, 0)
    read = log.of(lambda: torch.ones(1, device=gpu).item())
    assert (waits(read), copies_to_host(read)) == (1, 1)


# For the others, stock PyTorch would call cuDNN, which the mock lacks, or add with atomics.
@pytest.mark.parametrize("name", ["mlp", "transformer"])
def test_a_step_takes_no_more_launches_than_stock_pytorchs(name, gpu, log):
    ours = launches(log.of(step_of(name, gpu, mixed=False)))
    samebits.disable()
    assert ours <= launches(log.of(step_of(name, gpu, mixed=False)))


def test_conversions_and_tables_cross_without_a_wait(gpu, log):
    pinned, x = torch.randn(9).pin_memory(), torch.randn(1, 1, 3000, device=gpu)

    def work():
        on_gpu = pinned.to(gpu, torch.float16, non_blocking=True)
        F.interpolate(x, 7000), F.interpolate(x, 7000, mode="linear"), F.avg_pool1d(x.double(), 2)
        found.append(on_gpu.to("cpu", torch.float64, non_blocking=True))

    found = []
    assert waits(log.of(work)) == 0
    torch.cuda.synchronize()
    assert found[0].equal(pinned.half().double())


def hundred_weights(gpu):
    weights = [torch.ones(1 + 97 * i, device=gpu) for i in range(100)]
    for weight in weights:
        weight.grad = weight / 3
    return weights


FUSED = {
    "Adam": {"amsgrad": True},
    "AdamW": {"lr": torch.tensor(0.1)},
    "SGD": {"momentum": 0.9},
    "Adagrad": {},
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("scaled", [False, True])
def test_a_fused_step_of_100_tensors_takes_at_most_4_launches(
    name, scaled, gpu, log, skip_unless_fused_on_gpu
):
    skip_unless_fused_on_gpu(name)
    optimizer = getattr(torch.optim, name)(hundred_weights(gpu), fused=True, **FUSED[name])
    optimizer.step()
    if scaled:
        optimizer.grad_scale, optimizer.found_inf = (
            torch.full((), x, device=gpu) for x in (8.0, 0.0)
        )
    assert 0 < launches(log.of(optimizer.step)) <= 4


def test_unscaling_and_clipping_100_tensors_take_few_launches(gpu, log):
    weights = hundred_weights(gpu)
    gradients, numbers = [w.grad for w in weights], torch.ones(2, 1, device=gpu)
    unscale = torch._amp_foreach_non_finite_check_and_unscale_
    assert launches(log.of(lambda: unscale(gradients, *numbers))) == 1
    assert launches(log.of(lambda: nn.utils.clip_grad_norm_(weights, 1.0))) <= 10
    assert launches(log.of(lambda: torch._foreach_sqrt(weights))) == 1
    assert launches(log.of(lambda: torch._foreach_copy_(weights, gradients))) <= 2
    assert launches(log.of(lambda: torch._foreach_zero_(weights))) <= 2


SINGLE_KERNELS = {
    "batch norm": (lambda x, w, b, labels: F.batch_norm(x, None, None, w, b, True), 1),
    "layer norm": (lambda x, w, b, labels: F.layer_norm(x, (6,), w, b), 2),
    "group norm": (lambda x, w, b, labels: F.group_norm(x, 2, w, b), 2),
    "max pool": (lambda x, w, b, labels: F.max_pool2d(x, 3, 2, 1), 1),
    "average pool": (lambda x, w, b, labels: F.avg_pool2d(x, 3, 2, 1), 1),
    "squared error": (lambda x, w, b, labels: F.mse_loss(x, x.detach()), 1),
    "likelihood": (lambda x, w, b, labels: F.nll_loss(x, labels, w.detach()), 1),
}


@pytest.mark.parametrize("name", SINGLE_KERNELS)
def test_norms_pools_and_losses_are_single_kernels(name, gpu, log):
    function, backward = SINGLE_KERNELS[name]
    x = torch.randn(4, 6, 6, 6, device=gpu, requires_grad=True)
    weight, bias = (torch.randn(6, device=gpu, requires_grad=True) for _ in "wb")
    labels = torch.randint(6, (4, 6, 6), device=gpu)
    log.take()
    y = function(x, weight, bias, labels)
    assert launches(log.take()) == 1
    slope = torch.ones_like(y)
    assert launches(log.of(lambda: y.backward(slope))) == backward


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_step_is_one_launch_each_way(kind, gpu, log):
    layer = kind(4, 8).to(gpu)

    def launches_for(steps):
        x = torch.ones(steps, 3, 4, device=gpu)
        layer.zero_grad()
        return launches(log.of(lambda: layer(x)[0].sum().backward()))

    assert launches_for(15) - launches_for(5) == 2 * 10
