"""Wrong, empty and overlapping arguments behave as they do on stock PyTorch."""

import pytest
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import samebits
import torch
from torch import nn, ones, tensor

sdpa = F.scaled_dot_product_attention


def ramp(*shape):
    return torch.arange(torch.Size(shape).numel(), dtype=torch.float32).view(shape) % 7 - 2


WRONG = [
    "ones(2, 3) @ ones(4, 5)",
    "ones(2, 3) @ ones(3, 5).double()",
    "torch.bmm(ones(2, 2, 2), ones(3, 2, 2))",
    "torch.addmm(ones(3), ones(2, 2), ones(2, 2))",
    "ones(1, 2).addmm_(ones(2, 2), ones(2, 2))",
    "torch.mm(ones(2, 2), ones(2, 2), out=ones(2, 2).long())",
    "ones(2) + ones(3)",
    "ones(2).add_(ones(2, 2))",
    "ones(2).long().add_(ones(2))",
    "ones(2) + ones(2, device='meta')",
    "ones(1).expand(3).mul_(2)",
    "ones(1).expand(3).normal_()",
    "(lambda x: x[1:].add_(x[:-1]))(ones(5))",
    "ones(2).sum(1)",
    "ones(2, 2).sum((0, 0))",
    "ones(0).max()",
    "ones(2, 0).argmax(1)",
    "ones(2).long().mean()",
    "ones(2).softmax(3)",
    "F.conv1d(ones(1, 3, 5), ones(2, 4, 3))",
    "F.conv2d(ones(1, 1, 2, 2), ones(1, 1, 3, 3))",
    "F.conv2d(ones(1, 1, 4, 4), ones(1, 1, 3, 3), stride=0)",
    "F.conv2d(ones(1, 1, 4, 4), ones(1, 1, 3, 3), ones(2))",
    "F.conv2d(ones(1, 1, 4, 4).double(), ones(1, 1, 3, 3))",
    "F.conv_transpose1d(ones(1, 1, 4), ones(1, 1, 3), output_padding=1)",
    "F.max_pool2d(ones(1, 1, 2, 2), 3)",
    "F.max_pool1d(ones(1, 1, 4), 0)",
    "F.avg_pool2d(ones(1, 1, 4, 4), 2, padding=2)",
    "F.adaptive_avg_pool2d(ones(1, 1, 0, 4), 2)",
    "F.interpolate(ones(1, 1, 2, 2), (0, 2), mode='bilinear')",
    "F.pad(ones(1, 1, 2), (2, 2), 'reflect')",
    "F.batch_norm(ones(2, 3), ones(4), ones(4))",
    "F.layer_norm(ones(2, 3), (4,))",
    "F.group_norm(ones(2, 3, 2), 2)",
    "F.cross_entropy(ones(2, 3), tensor([0, 3]))",
    "F.cross_entropy(ones(2, 3), tensor([0, -1]))",
    "F.cross_entropy(ones(2, 3), tensor([0, 1]).int())",
    "F.binary_cross_entropy(tensor([2.0]), tensor([1.0]))",
    "F.embedding(tensor([5]), ones(3, 2))",
    "ones(3).index_add(0, tensor([3]), ones(1))",
    "ones(3).index_add(0, tensor([0.0]), ones(1))",
    "ones(3).scatter_add(0, tensor([-1]), ones(1))",
    "ones(3).index_copy(0, tensor([2**40]), ones(1))",
    "ones(3).index_put((tensor([0, -4]),), ones(2), True)",
    "ones(3).index_put((tensor([0, 1]),), ones(3))",
    "ones(2).uniform_(1, 0)",
    "ones(2).normal_(0, -1)",
    "torch.bernoulli(tensor([1.5]))",
    "torch.dropout(ones(2), 1.5, True)",
    "torch.arange(0.0, 1.0, 0.0)",
    "sdpa(ones(1, 2, 4), ones(1, 2, 5), ones(1, 2, 4))",
    "sdpa(ones(1, 2, 4), ones(1, 3, 4), ones(1, 3, 4), ones(5, 5))",
    "sdpa(ones(1, 3, 2, 4), ones(1, 2, 2, 4), ones(1, 2, 2, 4), enable_gqa=True)",
    "nn.LSTM(3, 4)(ones(0, 2, 3))",
    "torch.gru(ones(2, 1, 3), ones(1, 1, 4), [ones(12, 3), ones(12, 5)], False, 1, 0, *[False]*3)",
]

UNUSUAL = [
    "ramp(0, 3) @ ramp(3, 2)",
    "torch.addmm(ramp(2), ramp(3, 0), ramp(0, 2))",
    "torch.addmm(ones(2) * torch.nan, ramp(2, 2), ramp(2, 2), beta=0)",
    "ramp(0, 3).sum(0)",
    "ramp(0, 3).mean(0)",
    "ramp(0, 3).prod(0)",
    "ramp(3, 0).softmax(1)",
    "ramp(0, 3).max(1).values",
    "ramp().softmax(0) + ramp().cumsum(0) + ramp().sum(-1)",
    "ramp(0, 3).exp() + ramp(3)",
    "ramp(*[2] * 10).permute(*range(9, -1, -1)).neg()",
    "F.conv2d(ramp(0, 2, 4, 4), ramp(3, 2, 3, 3))",
    "F.max_pool2d(ramp(0, 2, 4, 4), 2)",
    "F.layer_norm(ramp(0, 3), (3,))",
    "F.cross_entropy(ramp(0, 3), tensor([]).long())",
    "F.cross_entropy(ramp(2, 3), tensor([-100, -100]))",
    "ramp(3).index_add(0, tensor([]).long(), ramp(0))",
    "sdpa(ramp(2, 0, 4), ramp(2, 3, 4), ramp(2, 3, 4))",
    "sdpa(ramp(2, 3, 4), ramp(2, 0, 4), ramp(2, 0, 4))",
    "(lambda x: x.mul_(x))(ramp(99))",
    "(lambda x: torch.add(x, 1, out=x))(ramp(9, 9).t())",
    "(lambda x: torch.cumsum(x, 0, out=x))(ramp(99))",
    "torch.add(ramp(3), 1, out=ones(0).double())",
    "torch.mm(ramp(2, 3), ramp(3, 2), out=ones(2, 4)[:, ::2])",
    "torch._neg_view(ramp(3)).double() + torch._neg_view(ramp(3))",
    "ramp(4).index_put((tensor([1, 1, 1]),), ramp(3))",
    "torch.max(tensor([1.0, torch.nan, 3.0, torch.nan]), 0).indices",
    "F.max_pool1d(tensor([[2.0, 2.0, -torch.inf, -torch.inf]]), 2, return_indices=True)[1]",
]


def outcome(function):
    try:
        return function()
    except Exception as error:
        return error


def assert_behaves_as_stock(function, **tolerance):
    with samebits.disabled():
        expected = outcome(function)
    actual = outcome(function)
    if isinstance(expected, Exception):
        assert type(actual) is type(expected)
        assert "samebits" not in str(actual)
    else:
        assert not isinstance(actual, Exception)
        with samebits.disabled():
            torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)
    return expected


def evaluate(expression):
    return eval(expression, {**globals(), "nn": nn, "tensor": tensor})


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("expression", WRONG)
def test_wrong_calls_raise_pytorchs_error_and_keep_the_verdict(expression, strict):
    with pytest.raises((RuntimeError, IndexError, ValueError)) as stock:
        evaluate(expression)
    samebits.enable(strict=strict)
    with pytest.raises(stock.type) as ours:
        evaluate(expression)
    assert ours.type is stock.type
    assert "samebits" not in str(ours.value)
    assert samebits.status().verdict == "portable"


@pytest.mark.parametrize("expression", UNUSUAL)
@pytest.mark.usefixtures("strict")
def test_unusual_calls_give_pytorchs_result(expression):
    assert not isinstance(assert_behaves_as_stock(lambda: evaluate(expression)), Exception)


@pytest.mark.usefixtures("strict")
def test_a_bad_index_changes_nothing():
    x = ones(3)
    with pytest.raises((IndexError, RuntimeError)):
        x.index_add_(0, tensor([0, 7]), ones(2))
    assert x.tolist() == [1, 1, 1]


def with_gradients(function, *inputs):
    inputs = [x.requires_grad_() for x in inputs]
    output = function(*inputs)
    return output.detach(), torch.autograd.grad(output, inputs, ramp(*output.shape))


small = st.integers(1, 4)
pairs = st.tuples(small, small)
paddings = st.tuples(st.integers(0, 3), st.integers(0, 3))
sizes = st.tuples(st.integers(1, 9), st.integers(1, 9))
fuzz = settings(max_examples=300, deadline=None, derandomize=True, database=None)


@fuzz
@given(sizes, pairs, pairs, paddings, pairs, st.tuples(small, small, small), st.booleans())
def test_any_convolution(size, kernel, stride, padding, dilation, channels, transposed):
    groups, inputs, outputs = channels
    function = F.conv_transpose2d if transposed else F.conv2d
    weight = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}

    def call():
        x, w = ramp(2, groups * inputs, *size), ramp(*weight, *kernel)
        return with_gradients(lambda x, w: function(x, w, **options), x, w)

    samebits.enable()
    # oneDNN accepts some sizes that PyTorch's own convolution refuses.
    with torch.backends.mkldnn.flags(enabled=False):
        assert_behaves_as_stock(call, rtol=0, atol=0)


@fuzz
@given(sizes, pairs, pairs, paddings, st.booleans(), st.booleans(), st.sampled_from(range(6)))
def test_any_window(size, kernel, stride, padding, ceil, flag, kind):
    function = [
        lambda x: F.max_pool2d(x, kernel, stride, padding, 1 + flag, ceil),
        lambda x: F.avg_pool2d(x, kernel, stride, padding, ceil, flag),
        lambda x: F.adaptive_max_pool2d(x, kernel) + F.adaptive_avg_pool2d(x, kernel),
        lambda x: F.interpolate(x, None, (kernel[0] / 1.5, kernel[1] / 2), "bilinear", flag),
        lambda x: F.interpolate(x, stride, None, "nearest-exact" if flag else "nearest"),
        lambda x: F.pad(x, (*padding, *stride), "reflect" if flag else "replicate"),
    ][kind]
    samebits.enable()
    assert_behaves_as_stock(lambda: with_gradients(function, ramp(2, 3, *size)))


@pytest.mark.usefixtures("strict")
def test_a_convolution_does_not_store_a_vast_padding():
    far = 2**24
    x, w = tensor([[[[3.0, 5.0]]]]), tensor([[[[2.0]]]])
    y, (d_x, d_w) = with_gradients(lambda x, w: F.conv2d(x, w, stride=far, padding=far), x, w)
    assert y.flatten().tolist() == [0, 0, 0, 0, 6, 0, 0, 0, 0]
    assert (d_x.flatten().tolist(), d_w.item()) == ([4, 0], 6)


@pytest.mark.slow
@pytest.mark.usefixtures("strict")
def test_more_than_two_to_the_31_elements():
    rows, columns = 2**16 + 1, 2**15
    x = ones(rows, columns)
    x[-1, -1] = 5
    x.mul_(2)
    assert x.sum(1)[-2:].tolist() == [2 * columns, 2 * columns + 8]
    assert x.sum().item() == 2 * rows * columns
    assert x.argmax().item() == rows * columns - 1
    assert (x @ ones(columns))[-1].item() == 2 * columns + 8
    assert x.index_add_(0, tensor([rows - 1]), ones(1, columns))[-1, -1].item() == 11
    assert F.conv1d(x[:, None], ones(1, 1, 2), stride=columns - 2)[-1, 0].tolist() == [6, 14]
    assert F.max_pool1d(x[:, None], columns)[-1].item() == 11
    x.uniform_()
    assert 0.45 < x[-1].mean().item() < 0.55
    assert not x[-1].equal(x[0])


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.uint8])
@pytest.mark.parametrize(
    "reduce",
    [
        lambda x, dtype: x.sum(dtype=dtype),
        lambda x, dtype: x.sum(None, dtype=dtype),
        lambda x, dtype: x.sum(1, True, dtype=dtype),
        lambda x, dtype: x.prod(dtype=dtype),
        lambda x, dtype: x.prod(0, dtype=dtype),
        lambda x, dtype: x.cumsum(1, dtype=dtype),
        lambda x, dtype: x.cumprod(0, dtype=dtype),
        lambda x, dtype: torch.sum(x, 0, out=torch.zeros(0, dtype=dtype)),
        lambda x, dtype: torch.cumsum(x, 1, dtype=dtype, out=torch.zeros(0, dtype=dtype)),
    ],
)
def test_floats_reduced_to_integers_are_truncated_first(reduce, dtype):
    x = torch.tensor([[1.9, 2.9, 3.9], [4.5, 1.5, 2.0]])
    expected = reduce(x, dtype)
    samebits.enable(strict=True)
    result = reduce(x, dtype)
    assert (result.dtype, result.tolist()) == (dtype, expected.tolist())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("batches", [((), (3,)), ((3,), ()), ((), ()), ((3,), (3,))])
def test_grouped_products_agree_with_stock(batches, dtype):
    # Small whole numbers, so that any order of summing is exact.
    a, b = (torch.randint(-2, 3, (*batch, 16, 16)).to(dtype).requires_grad_() for batch in batches)
    ends = None if all(batches) else tensor([8, 8, 16], dtype=torch.int32)

    def results():
        y = F.grouped_mm(a, b, offs=ends)
        return y, *torch.autograd.grad(y, (a, b), y.detach().sign())

    expected = results()
    samebits.enable(strict=True)
    torch.testing.assert_close(results(), expected, rtol=0, atol=0)


@pytest.mark.usefixtures("strict")
def test_a_grouped_product_is_zero_beyond_its_last_offset():
    y = F.grouped_mm(ones(3, 4), ones(2, 4, 4), offs=tensor([1, 2], dtype=torch.int32))
    assert y[:, 0].tolist() == [4, 4, 0]
