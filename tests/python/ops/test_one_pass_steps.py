"""torch.optim's default step on the CPU runs as one kernel, which nothing may be able to tell."""

import copy

import pytest
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import samebits
import torch
from torch import optim

OPTIMIZERS = [
    (optim.Adam, {}),
    (optim.Adam, {"weight_decay": 0.1, "maximize": True, "betas": (0.3, 0.0)}),
    (optim.AdamW, {"amsgrad": True, "eps": 0}),
    (optim.AdamW, {"weight_decay": 1, "betas": (0.0, 0.9)}),
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.01}),
    (optim.SGD, {"momentum": 0.5, "nesterov": True, "maximize": True}),
]


class SeenOps(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.add(function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


def parameters_of(dtype):
    shapes = [(), (5,), (3, 4, 5, 6), (40001,)]
    tensors = [torch.randn(shape, dtype=dtype) for shape in shapes]
    tensors[2] = tensors[2].contiguous(memory_format=torch.channels_last)
    return [torch.nn.Parameter(tensor) for tensor in tensors]


def ops_of_step(optimizer):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        optimizer.step()
    return {event.name for event in profile.events() if event.name.startswith("aten::")}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
def test_one_pass_gives_the_bits_of_the_ops(strict, kind, options, dtype):
    ours = parameters_of(dtype)
    theirs = copy.deepcopy(ours)
    one_pass, op_by_op = (kind(parameters, lr=0.03, **options) for parameters in (ours, theirs))
    seen = SeenOps()
    for step in range(30):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a) * 10.0 ** (step % 5 * 6 - 20)
            b.grad = a.grad.clone()
        ours[3].grad[:3] = theirs[3].grad[:3] = torch.tensor([-0.0, torch.inf, torch.nan])
        if step % 4 == 2:  # its count falls behind the others'
            ours[1].grad = theirs[1].grad = None
        one_pass.step()
        with seen:
            op_by_op.step()
    assert "add_" in seen.names
    results = [
        [p, [x.grad for x in p if x.grad is not None], o.state_dict()["state"]]
        for p, o in ((ours, one_pass), (theirs, op_by_op))
    ]
    assert samebits.fingerprint(results[0]) == samebits.fingerprint(results[1])


def test_a_plain_step_issues_no_op_and_any_other_does(strict):
    class Logged(torch.Tensor):
        pass

    class Passing(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return function(*args, **(kwargs or {}))

    def ops_with(x, gradient=None, **options):
        x.requires_grad_().grad = torch.ones_like(x) if gradient is None else gradient
        optimizer = optim.Adam([x], **options)
        optimizer.step()
        return ops_of_step(optimizer)

    assert ops_with(torch.ones(3, 2)) == set()
    with Passing():
        assert "aten::addcdiv_" in ops_with(torch.ones(3))
    for ops in (
        ops_with(torch.ones(3).as_subclass(Logged)),
        ops_with(torch.ones(3, dtype=torch.bfloat16)),
        ops_with(torch.ones(3, 2), torch.ones(2, 3).t()),
        ops_with(own := torch.ones(3), own.detach()),
        ops_with(torch.ones(3), lr=torch.tensor(0.1)),
    ):
        assert "aten::addcdiv_" in ops


def test_a_step_invalidates_a_graph_that_needs_the_old_weights(strict):
    weight = torch.ones(3, requires_grad=True)
    weight.grad = torch.ones(3)
    loss = weight.square().sum()
    optim.SGD([weight], lr=0.1).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_step_that_is_not_ours_lowers_the_verdict(lenient):
    weight = torch.ones(3, requires_grad=True)
    weight.grad = torch.ones(3)
    with samebits.disabled():
        optim.SGD([weight], lr=0.1).step()
    assert samebits.status().verdict == "unverified"
