"""A number beside a tie between two 16-bit values, which float32 rounds onto that tie."""

import itertools

import pytest
import torch.nn.functional as F

import torch

pytestmark = pytest.mark.usefixtures("strict")

FILLS = {
    "full": lambda x, number: torch.full_like(x, number),
    "tensor": lambda x, number: x.new_tensor([number]),
    "masked_fill": lambda x, number: x.masked_fill(x == 0, number),
    "index_fill": lambda x, number: x.index_fill(0, torch.tensor([0]), number),
    "pad": lambda x, number: F.pad(x, (1, 0), value=number)[:1],
    "where": lambda x, number: torch.where(x == 0, number, x),
    "to": lambda x, number: torch.tensor([number], dtype=torch.float64).to(x.dtype),
}


def near_ties(dtype):
    half_step = torch.finfo(dtype).eps / 2
    sizes = 1 + half_step + 2**-40, 1 + 3 * half_step - 2**-40, 1 + half_step, 0.1
    return [sign * size for sign in (1, -4) for size in sizes]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_fill_equals_its_number_and_other_values_do_not(dtype):
    for fill, number in itertools.product(FILLS, near_ties(dtype)):
        x = FILLS[fill](torch.zeros(1, dtype=dtype), number)
        for y in number, torch.tensor(number, dtype=torch.float64):
            assert x == y and y == x and x <= y and x >= y, (fill, number)
            assert not (x != y or x < y or x > y or y < x), (fill, number)

    step = torch.finfo(dtype).eps
    x = torch.tensor([-torch.inf, 1 - step / 2, 1 + 2 * step, torch.inf, torch.nan], dtype=dtype)
    number = 1 + step / 2 + 2**-40
    assert (x < number).tolist() == [True, True, False, False, False]
    assert (x > number).tolist() == [False, False, True, True, False]
    assert not (x == number).any()
    neighbours = torch.tensor([1, 1 + step], dtype=dtype)
    assert (neighbours == 1 + step / 2).tolist() == [True, False]
    assert (neighbours == 1 + step / 2 - 2**-40).tolist() == [True, False]
