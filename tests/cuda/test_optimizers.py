"""Every form of every optimizer, and mixed precision, against the CPU."""

import inspect
import itertools

import pytest
import torch.nn.functional as F

import torch
from torch import nn

DECAY = {"weight_decay": 0.1}
ADAM = [{}, DECAY | {"amsgrad": True}, {"maximize": True, "betas": (0.3, 0.9)}]
OPTIONS = {
    "Adadelta": [DECAY, {"maximize": True}],
    "Adafactor": [DECAY],
    "Adagrad": [{}, DECAY | {"lr_decay": 0.2, "maximize": True}],
    "Adam": ADAM,
    "AdamW": ADAM,
    "Adamax": [DECAY, {"maximize": True}],
    "ASGD": [DECAY | {"t0": 1}],
    "NAdam": [DECAY, DECAY | {"decoupled_weight_decay": True}],
    "RAdam": [DECAY, DECAY | {"decoupled_weight_decay": True, "betas": (0.9, 0.7)}],
    "RMSprop": [DECAY, {"momentum": 0.5, "centered": True, "maximize": True}],
    "Rprop": [{}],
    "SGD": [
        {},
        DECAY | {"momentum": 0.9, "dampening": 0.2, "maximize": True},
        {"momentum": 0.9, "nesterov": True},
    ],
}
FORMS = {"default": {}, "foreach": {"foreach": True}, "fused": {"fused": True}}


def forms_of(name):
    accepted = inspect.signature(getattr(torch.optim, name)).parameters
    return [form for form, options in FORMS.items() if options.keys() <= accepted.keys()]


def weights_on(device, dtype=torch.float32, more=4):
    sizes = [(3, 5), (1,), (), (2, 3, 4, 5), (5000,), *[(n,) for n in range(2, 2 + more)]]
    weights = [torch.randn(size, device=device).to(dtype) for size in sizes]
    weights[3] = weights[3].contiguous(memory_format=torch.channels_last)
    return weights


def trained(weights, optimizer, steps=3):
    for step in range(steps):
        for i, weight in enumerate(weights):
            # Some miss a step, and so have other factors in the next.
            weight.grad = None if step == 1 and i % 7 == 0 else weight * 3 + step
        optimizer.step()
    return [*weights, *(weight.grad for weight in weights)]


@pytest.mark.parametrize(
    ("name", "form"), [(name, form) for name in OPTIONS for form in forms_of(name)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_optimizer(name, form, dtype, same_bits, skip_unless_fused_on_gpu):
    if form == "fused":
        skip_unless_fused_on_gpu(name)

    def work(device):
        found = []
        tensor_rates = [] if form == "foreach" else [torch.tensor(0.013)]
        for options in OPTIONS[name]:
            for rate in [0.013, *tensor_rates]:
                weights = weights_on(device, dtype)
                kind = getattr(torch.optim, name)
                found += trained(weights, kind(weights, lr=rate, **options, **FORMS[form]))
        return found

    same_bits(work)


def test_every_optimizer_is_tested():
    names = {name for name, kind in vars(torch.optim).items() if inspect.isclass(kind)}
    assert names - OPTIONS.keys() == {"Optimizer", "LBFGS", "Muon", "SparseAdam"}


def test_optimizers_with_one_form(same_bits):
    def work(device):
        table, x = nn.Embedding(9, 4, sparse=True).to(device), torch.randn(6, 5, device=device)
        matrix = torch.randn(5, 4, device=device, requires_grad=True)
        rows = torch.tensor([1, 4, 1, 8, 0, 4], device=device)
        kinds = torch.optim.Muon, torch.optim.LBFGS
        optimizers = [torch.optim.SparseAdam(table.parameters()), *(k([matrix]) for k in kinds)]

        def loss():
            table.zero_grad()
            matrix.grad = None
            value = (x @ matrix - table(rows)).square().mean()
            value.backward()
            return value

        for optimizer in optimizers * 2:
            optimizer.step(loss)
        return [table.weight, matrix]

    same_bits(work)


@pytest.mark.parametrize("form", FORMS)
def test_more_tensors_than_one_launch_holds(form, same_bits):
    def work(device):
        weights = [*weights_on(device, more=140), torch.zeros(0, device=device)]
        optimizer = torch.optim.AdamW(weights, **FORMS[form])
        results = trained(weights, optimizer)
        norms = [nn.utils.get_total_norm(weights[:-1], order) for order in (1, 2, 3, torch.inf)]
        return [*results, *norms, nn.utils.clip_grad_norm_(weights, 1.0)]

    same_bits(work)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_norms_of_long_tensors(dtype, same_bits):
    def work(device):
        sizes = [2048, 2049, 16385, 70000] + [2**22 + 5] * (dtype == torch.float32)
        tensors = [torch.randn(size, device=device).to(dtype) for size in sizes]
        return [*torch._foreach_norm(tensors), *torch._foreach_norm(tensors[:4], 1, torch.float32)]

    same_bits(work)


def test_a_rate_on_the_device_and_gradients_in_another_layout(same_bits):
    def work(device):
        weights = weights_on(device)
        optimizer = torch.optim.Adam(weights, torch.full((), 0.013, device=device), fused=True)
        trained(weights, optimizer)
        weights[3].grad = weights[3].grad.contiguous()
        optimizer.step()
        return weights

    same_bits(work)


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
@pytest.mark.parametrize("form", ["default", "fused"])
def test_mixed_precision_with_a_scaler(name, form, same_bits):
    def work(device):
        model = nn.Sequential(nn.Linear(6, 9), nn.LayerNorm(9), nn.Linear(9, 3)).to(device)
        optimizer = getattr(torch.optim, name)(model.parameters(), 0.1, **FORMS[form])
        scaler = torch.amp.GradScaler(device.type, 2.0**19, growth_interval=2)
        scales = []
        for step in range(10):
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.float16):
                y = model(torch.randn(4, 6, device=device))
                loss = F.cross_entropy(y, torch.arange(4, device=device) % 3)
            scaler.scale(loss).backward()
            if step % 2:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        changes = {after / before for before, after in itertools.pairwise(scales)}
        assert changes == {0.5, 1, 2}
        return [*model.parameters(), torch.tensor(scales)]

    same_bits(work)
