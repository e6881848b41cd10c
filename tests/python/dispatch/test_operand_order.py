"""Sums whose order follows the way that PyTorch's compiler evaluates operands."""

import platform

import pytest
import torch.nn.functional as F

import samebits
import torch

on_x86 = platform.machine() == "x86_64"
LOSSES = {
    "kl": lambda x, t: F.kl_div(x, t, reduction="sum"),
    "kl of logs": lambda x, t: F.kl_div(x, t, reduction="none", log_target=True),
    "poisson": F.poisson_nll_loss,
    "poisson in full": lambda x, t: F.poisson_nll_loss(x, t, full=True),
    "poisson of rates": lambda x, t: F.poisson_nll_loss(x, t, log_input=False, full=True),
}
REORDERED = {
    "diff": torch.diff,
    "gradient": lambda x: torch.gradient(x)[0],
    "trapezoid": torch.trapezoid,
    "trapz": torch.trapz,
    "cosine_similarity": lambda x: F.cosine_similarity(x, x),
    "float_power": lambda x: x.float_power(x),
    "linalg_multi_dot": lambda x: torch.linalg.multi_dot([x, x, x, x]),
}


def nodes_of(result):
    found, pending = set(), [result.grad_fn]
    while pending:
        found.add(node := pending.pop())
        pending += [x for x, _ in node.next_functions if x is not None and x.next_functions]
    return [node.name() for node in sorted(found, key=lambda node: node._sequence_nr())]


@pytest.mark.skipif(not on_x86, reason="stock has the released order only there")
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_composed_as_on_x86(name):
    x, target = (torch.rand(2, 5, 9, dtype=torch.float64) * 3).requires_grad_()
    stock = LOSSES[name](x, target)
    samebits.enable(strict=True)
    ours = LOSSES[name](x, target)
    assert nodes_of(ours) == nodes_of(stock)
    torch.testing.assert_close(ours, stock, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", REORDERED)
@pytest.mark.usefixtures("lenient")
def test_other_ops_are_reported_off_x86(name):
    x = torch.rand(4, 4)
    REORDERED[name](x)
    F.cosine_similarity(x.requires_grad_(), x.clone())
    assert samebits.status().verdict == "portable"
    REORDERED[name](x)
    assert samebits.status().verdict == ("portable" if on_x86 else "machine")


def loss(x):
    return F.silu(x).sum()


def penalty(x):
    (gradient,) = torch.autograd.grad(loss(x), x, create_graph=True)
    gradient.norm().backward()


def nested(x):
    torch.func.grad(lambda x: torch.func.grad(loss)(x).sum())(x.detach())


def accumulated(x):
    loss(x).backward(create_graph=True)


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize("differentiate_twice", [penalty, nested, accumulated])
@pytest.mark.parametrize(("machine", "level"), [("x86_64", "portable"), ("aarch64", "machine")])
def test_second_derivatives_are_reported_off_x86(differentiate_twice, machine, level, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    samebits.enable()
    x = torch.rand(9, requires_grad=True)
    loss(x).backward()
    torch.func.vmap(torch.func.grad(loss))(torch.rand(3, 9))
    assert samebits.status().verdict == "portable"
    differentiate_twice(x)
    assert samebits.status().verdict == level
