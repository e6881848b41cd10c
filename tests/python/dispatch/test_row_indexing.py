"""Indexing by whole rows takes a faster route, which nothing but a profiler may notice."""

import pytest

import samebits
import torch

TABLES = {
    "matrix": lambda: torch.randn(50, 64),
    "images": lambda: torch.randn(50, 2, 4, 8, dtype=torch.float64),
    "bfloat16": lambda: torch.randn(50, 64).bfloat16(),
    "columns of one": lambda: torch.randn(50, 1, 1, 64).permute(0, 3, 1, 2),
    "transposed": lambda: torch.randn(64, 50).T,
    "offset": lambda: torch.randn(60, 64)[10:],
    "negated view": lambda: torch.randn(50, 64)._neg_view(),
    "integers": lambda: torch.randint(99, (50, 64)),
}
INDICES = {
    "vector": lambda: torch.randint(50, (300,)),
    "matrix": lambda: torch.randint(50, (20, 15)),
    "transposed": lambda: torch.randint(50, (20, 15)).T,
    "one row": lambda: torch.randint(50, (1, 300)),
    "negative": lambda: torch.arange(300) % 100 - 50,
    "int32": lambda: torch.randint(50, (300,), dtype=torch.int32),
    "mask": lambda: torch.arange(50) % 3 == 0,
    "scalar": lambda: torch.tensor(3),
}


def indexed(table, index):
    result = torch.ops.aten.index(table, [index])
    return result.tolist(), result.stride(), result.dtype, result._is_view()


@pytest.mark.parametrize("table", TABLES)
def test_values_and_strides_are_pytorchs(table):
    calls = [(TABLES[table](), index()) for index in INDICES.values()]
    expected = [indexed(*call) for call in calls]
    samebits.enable(strict=True)
    assert [indexed(*call) for call in calls] == expected


def test_a_scalar_index_into_long_rows():
    table = torch.randn(3, 5000)
    expected = indexed(table, torch.tensor(2))
    samebits.enable(strict=True)
    assert indexed(table, torch.tensor(2)) == expected


@pytest.mark.parametrize("stray", [50, -51])
def test_a_stray_index_has_pytorchs_error(strict, stray):
    index = INDICES["vector"]()
    index[-1] = stray
    with pytest.raises(IndexError, match=f"index {stray} is out of bounds for dimension 0"):
        TABLES["matrix"]()[index]


def test_the_result_can_be_changed_and_differentiated(strict):
    table = TABLES["matrix"]().requires_grad_()
    index = INDICES["matrix"]()
    rows = table[index]
    assert rows._version == 0
    rows.mul_(2).sum().backward()
    counts = index.flatten().bincount(minlength=50)
    assert torch.equal(table.grad, 2.0 * counts[:, None].expand(50, 64))
