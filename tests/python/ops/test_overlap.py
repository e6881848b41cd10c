"""An op that writes where it reads acts as if its inputs were copied first."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import samebits
import torch

pytestmark = pytest.mark.usefixtures("strict")

UPDATES = {
    "add_": lambda to, other: to.add_(other),
    "copy_": lambda to, other: to.copy_(other),
    "lerp_": lambda to, other: to.lerp_(other, other),
    "sin": lambda to, other: torch.sin(other, out=to),
    "cumsum": lambda to, other: torch.cumsum(other, 1, out=to),
    "_foreach_mul_": lambda to, other: torch._foreach_mul_([to], [other]),
    "addmm_": lambda to, other: to.addmm_(other, torch.eye(to.size(1), dtype=to.dtype).flip(0)),
    "index_add_": lambda to, other: to.index_add_(0, torch.arange(len(to)).flip(0), other),
}
VIEWS = {
    "shifted right": lambda x: (x[:, 1:], x[:, :-1]),
    "shifted left": lambda x: (x[:, :-1], x[:, 1:]),
    "shifted down": lambda x: (x[1:, 1:], x[:-1, 1:]),
    "every other": lambda x: (x[:, ::2], x[:, :50]),
    "transposed": lambda x: (x[:, :64], x[:, :64].T),
    "broadcast": lambda x: (x, x[3].expand_as(x)),
    "the same": lambda x: (x[:, 1:], x[:, 1:]),
    "apart": lambda x: (x[:, :50], x[:, 50:]),
    "through NumPy": lambda x: (
        x[1:],
        torch.from_numpy(x.view(torch.uint8).numpy()[:-1]).view(x.dtype),
    ),
}


def acts_as_if_copied(update, views, x):
    expected = x.clone()
    to, other = views(expected)
    update(to, other.clone())
    update(*views(x))
    return samebits.fingerprint(x) == samebits.fingerprint(expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_overlapping_views(dtype):
    wrong = [
        (update, views)
        for update, views in itertools.product(UPDATES, VIEWS)
        if not acts_as_if_copied(UPDATES[update], VIEWS[views], torch.randn(64, 100).to(dtype))
    ]
    assert wrong == []


def test_integers_are_copied_as_they_were():
    x = torch.arange(6400).view(64, 100)
    assert acts_as_if_copied(UPDATES["copy_"], VIEWS["shifted right"], x)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_slices_of_one_tensor(data):
    sizes = [data.draw(st.integers(2, 3)) for _ in range(3)]

    def draw_slices():
        steps = [data.draw(st.integers(1, 3)) for _ in sizes]
        starts = [
            data.draw(st.integers(0, 8 - (n - 1) * s)) for n, s in zip(sizes, steps, strict=True)
        ]
        return tuple(slice(a, a + n * s, s) for a, n, s in zip(starts, sizes, steps, strict=True))

    to, other = draw_slices(), draw_slices()
    assert acts_as_if_copied(UPDATES["add_"], lambda x: (x[to], x[other]), torch.randn(9, 9, 9))


def test_a_destination_that_overlaps_itself_is_read_first_and_the_last_write_wins():
    x = torch.arange(6.0)
    x.unfold(0, 3, 1).add_(torch.tensor([[10.0], [20], [30], [40]]))
    assert x.tolist() == [10, 21, 32, 43, 44, 45]


def test_an_argument_that_the_op_updates_is_not_copied():
    memory = torch.zeros(100)
    out, mean, variance = memory[0::3][:16].view(4, 4), memory[1::6][:4], memory[2::6][:4]
    x = torch.randn(4, 4)
    outs = out, torch.empty(4), torch.empty(4)
    torch.native_batch_norm(x, None, None, mean, variance, True, 1.0, 1e-5, out=outs)
    torch.testing.assert_close((variance, mean), torch.var_mean(x, 0))
