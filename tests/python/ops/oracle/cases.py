"""Each case yields a result's name, what PyTorch's API gives, and what the page says."""

import math

import numpy as np
import torch.nn.functional as F

import torch
from oracle import ops
from oracle.sums import fma

# Both sides of 32 lanes, a run of 256, a block of 2048, 16 runs, 32 blocks and 16 * 16 runs.
LENGTHS = (1, 31, 33, 255, 256, 257, 2047, 2048, 2049, 4096, 4097, 4353, 65536, 68001)
CASES = {}
ONLY_FLOAT32 = {"lstm_weight_gradients"}


def case(function):
    CASES[function.__name__] = function
    return function


class Draw:
    """Arrays in the type of the arithmetic, whose values the tensors' type holds exactly."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.real = np.float64 if dtype == torch.float64 else np.float32
        self.random = np.random.default_rng(0)

    def stored(self, x):
        x = np.asarray(x, self.real)
        if self.dtype == torch.bfloat16:
            bits = x.view(np.uint32)
            return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view(np.float32)
        return x

    def __call__(self, *shape, binades=0):
        scale = 2.0 ** self.random.integers(-binades, 1, shape)
        return self.stored(self.random.standard_normal(shape) * scale)

    def cancelling(self, *shape, negated=(), repeated=()):
        """Its sums are little but their rounding errors, which 16 bits would otherwise hide."""
        x = self(*shape, binades=20)
        for axis in (*negated, *repeated):
            moved, half = np.moveaxis(x, axis, 0), shape[axis] // 2
            moved[half : 2 * half] = moved[:half] * (-1 if axis in negated else 1)
            moved[2 * half :] *= 2.0**-16
        return x

    def tensor(self, x):
        return torch.tensor(x).to(self.dtype)

    def leaves(self, *arrays):
        return [self.tensor(x).requires_grad_() for x in arrays]

    def gradients(self, result, leaves, g):
        return torch.autograd.grad(result, leaves, self.tensor(g))


def pointwise(function):
    """The page leaves elementary functions to their formulas, so samebits supplies them."""
    return lambda *arrays: function(*map(torch.tensor, arrays)).numpy()


exp, log = pointwise(torch.exp), pointwise(torch.log)


@case
def sums_of_each_length(sums, draw):
    for length in (0, *LENGTHS):
        x = draw.cancelling(4, length, negated=[1])
        yield "rows", draw.tensor(x).sum(1), sums.lane(x)
        yield "columns", draw.tensor(x.T.copy()).sum(0), sums.lane(x)


@case
def sum_of_more_blocks_than_a_block_holds(sums, draw):
    x = draw.cancelling(2048 * 2090 + 6, negated=[0])
    yield "sum", draw.tensor(x).sum(), sums.lane(x)


@case
def reductions_over_any_dimensions(sums, draw):
    x = draw.cancelling(6, 70, 4, 38, negated=[0, 1, 3])
    for axes in ([0], [1], [0, 1], [3, 1], [0, 3], [1, 2, 3], [0, 1, 3], [0, 1, 2, 3]):
        n = math.prod(x.shape[axis] for axis in axes)
        yield "sum", draw.tensor(x).sum(axes), sums.over(axes, x)
        yield "mean", draw.tensor(x).mean(axes), sums.over(axes, x) / n


@case
def statistics(sums, draw):
    for length in (33, 2049, 4353):
        x = draw(12, length)
        t, centred = draw.tensor(x), x - sums.over([1], x) / length
        variance = sums.lane(centred, centred) / (length - 1)
        yield "var", t.var(1), variance
        yield "std", t.std(1), np.sqrt(variance)
        yield "1-norm", torch.linalg.vector_norm(t, 1, 1), sums.lane(abs(x))
        yield "2-norm", torch.linalg.vector_norm(t, 2, 1), np.sqrt(sums.lane(x, x))
        power = pointwise(torch.pow)
        total = sums.lane(power(abs(x), draw.real(1.25)))
        yield "p-norm", torch.linalg.vector_norm(t, 1.25, 1), power(total, draw.real(0.8))
        x = draw.stored(1 + x / 64)
        yield "prod", draw.tensor(x).prod(1), sums.lane(x, combine=np.multiply)


@case
def scans(sums, draw):
    ends = np.array([*LENGTHS, 512, 513, 8192, 8500, 65537, 65793, 68000])
    x = draw.cancelling(LENGTHS[-1], 2, negated=[0])
    expected = sums.ragged([x[:end] for end in ends])
    yield "cumsum", draw.tensor(x).cumsum(0)[ends - 1], expected
    yield "cumsum of rows", draw.tensor(x.T.copy()).cumsum(1).T[ends - 1], expected


@case
def running_products(sums, draw):
    ends = np.array([2, 255, 256, 257, 513, 4096, 4097, 4353, 8500])
    x = draw.stored(1 + draw(8500, 2) / 64)
    expected = sums.ragged([x[:end] for end in ends], np.multiply)
    yield "cumprod", draw.tensor(x).cumprod(0)[ends - 1], expected


@case
def softmax(sums, draw):
    is_fused = draw.dtype != torch.float64
    for shape, axis in (((9, 33), 1), ((5, 4353), 1), ((2, 2049, 3), 1)):
        x, g = draw(*shape), draw(*shape)
        (leaf,) = draw.leaves(x)
        shifted = x - x.max(axis, keepdims=True)
        total = sums.over([axis], exp(shifted))

        result, y = leaf.softmax(axis), draw.stored(exp(shifted) / total)
        yield "softmax", result, y
        inner = sums.over([axis], g, y) if is_fused else sums.over([axis], g * y)
        yield "gradient", draw.gradients(result, leaf, g)[0], y * (g - inner)

        result, y = leaf.log_softmax(axis), draw.stored(shifted - log(total))
        yield "log_softmax", result, y
        inner = sums.over([axis], g)
        expected = fma(-exp(y), inner, g) if is_fused else g - exp(y) * inner
        yield "log gradient", draw.gradients(result, leaf, g)[0], expected


@case
def losses_and_distances(sums, draw):
    for rows in range(2049, 4500, 300):
        x, y, weight = draw(rows, 3), draw(rows, 3), abs(draw(3))
        a, b = draw.tensor(x), draw.tensor(y)
        yield "mse", F.mse_loss(a, b), sums.over([0, 1], (x - y) * (x - y)) / x.size
        target = draw.random.integers(0, 3, rows)
        weights = np.where(target == 1, 0, weight[target])
        total = sums.lane(-(weights * x[range(rows), target]))
        actual = F.nll_loss(a, torch.tensor(target), draw.tensor(weight), ignore_index=1)
        yield "nll", actual, total / sums.lane(weights)
    if draw.dtype.itemsize > 2:
        x, y = draw(4, 2100), draw(5, 2100)
        a, b, differences = draw.tensor(x), draw.tensor(y), x[:, None] - y
        yield "cdist 1", torch.cdist(a, b, 1), sums.lane(abs(differences))
        yield "cdist 2", torch.cdist(a, b), np.sqrt(sums.lane(differences, differences))
        x, y, g = draw(3, 2), draw(2100, 2), draw(3, 2100)
        (a,) = draw.leaves(x)
        (actual,) = draw.gradients(torch.cdist(a, draw.tensor(y), 1), a, g)
        yield "cdist gradient", actual, sums.over([1], np.sign(x[:, None] - y) * g[..., None])


@case
def matmul_of_each_depth(sums, draw):
    for m, depth, n in ((7, 255, 19), (13, 258, 35), (3, 4096, 2), (5, 4353, 3), (2, 68001, 2)):
        x, y = draw.cancelling(m, depth, negated=[1]), draw.cancelling(depth, n, repeated=[0])
        a, b, expected = draw.tensor(x), draw.tensor(y), sums.matmul(x, y)
        yield "mm", a @ b, expected
        yield "linear", F.linear(a, b.T.contiguous()), expected
        yield "mv", a @ b[:, 0], expected[:, 0]
        yield "vector by matrix", a[0] @ b, expected[0]
        yield "dot", a[0] @ b[:, 0], expected[0, 0]


@case
def matmul_with_an_addend(sums, draw):
    x, y = draw.cancelling(3, 5, 300, negated=[2]), draw.cancelling(3, 300, 6, repeated=[1])
    addend = draw.stored(draw(5, 6) * 2.0**-24)
    a, b, c = map(draw.tensor, (x, y, addend))
    products = sums.matmul(x, y)
    scaled = products * 0.3 + 0.7 * addend
    yield "bmm", a @ b, products
    yield "baddbmm", torch.baddbmm(c, a, b, alpha=0.3, beta=0.7), scaled
    yield "addmm", torch.addmm(c, a[0], b[0], alpha=0.3, beta=0.7), scaled[0]
    yield "linear", F.linear(a[0], b[0].T, c[0]), products[0] + addend[0]
    joined = sums.matmul(np.concatenate(x, 1), np.concatenate(y, 0))
    yield "addbmm", torch.addbmm(c, a, b, alpha=0.3, beta=0.7), joined * 0.3 + 0.7 * addend


def _convolution(sums, draw, inputs, weights, transposed=False, **options):
    """`inputs` and `weights` are shapes."""
    options = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1} | options
    x = draw.cancelling(*inputs, repeated=[0, 1])
    w = draw.cancelling(*weights, negated=[0, 1])
    bias = draw.stored(draw(weights[1] * options["groups"] if transposed else weights[0]) / 2**24)
    leaves = draw.leaves(x, w, bias)
    function = getattr(F, f"conv{'_transpose' * transposed}{x.ndim - 2}d")
    result = function(*leaves, **options)
    g = draw.cancelling(*result.shape, negated=[0], repeated=[1])
    dx, dw, dbias = draw.gradients(result, leaves, g)
    conv = ops.Convolution(sums, w, **options)
    forward, backward = conv.output, conv.input_gradient
    if transposed:
        forward, backward = backward, forward
    yield "output", result, forward(x, g.shape[2:]) + bias.reshape(-1, *[1] * (x.ndim - 2))
    yield "input gradient", dx, backward(g, x.shape[2:])
    yield "weight gradient", dw, conv.weight_gradient(*((g, x) if transposed else (x, g)))
    yield "bias gradient", dbias, sums.over([0, *range(2, g.ndim)], g)


@case
def convolution(sums, draw):
    yield from _convolution(sums, draw, (2, 30, 5, 4), (34, 30, 3, 3), padding=1)
    yield from _convolution(sums, draw, (2, 2, 2300), (2, 2, 3), padding=1, dilation=2)


@case
def strided_convolution(sums, draw):
    options = {"stride": (2, 3), "padding": (2, 1), "dilation": (1, 2)}
    yield from _convolution(sums, draw, (2, 4, 13, 17), (70, 4, 5, 4), **options)
    yield from _convolution(sums, draw, (2, 6, 3, 4, 5), (4, 6, 2, 3, 3), stride=2, padding=1)
    yield from _convolution(sums, draw, (2, 4, 5, 5), (6, 4, 1, 1), stride=2)


@case
def grouped_convolution(sums, draw):
    yield from _convolution(sums, draw, (2, 4, 13, 14), (4, 1, 3, 3), padding=1, groups=4)
    yield from _convolution(sums, draw, (2, 12, 9), (8, 6, 5), stride=2, padding=2, groups=2)


@case
def transposed_convolution(sums, draw):
    yield from _convolution(sums, draw, (2, 150, 21), (150, 6, 5), True, stride=2, padding=1)


@case
def batch_norm(sums, draw):
    shape, axes = (3, 12, 27, 29), [0, 2, 3]
    x, g = draw(*shape), draw(*shape)
    weight, bias, mean, variance = (abs(draw(1, 12, 1, 1)) for _ in range(4))
    leaves = draw.leaves(x, weight.ravel(), bias.ravel())
    running = [draw.tensor(old.ravel()) for old in (mean, variance)]
    y, *saved = torch.native_batch_norm(*leaves, *running, True, 0.9, 1e-5)
    dx, dweight, dbias = draw.gradients(y, leaves, g)
    norm = ops.Norm(sums, x, axes, 1e-5)
    yield "mean", saved[0], norm.mean
    yield "rstd", saved[1], norm.rstd
    yield "y", y, fma(norm.normalised, weight, bias)
    kept = 1 - draw.real(0.9)
    yield "running", running[0], fma(0.9, norm.mean, kept * mean)
    yield "running", running[1], fma(0.9, norm.squares / (norm.n - 1), kept * variance)
    yield "dx", dx, norm.input_gradient(g, norm.rstd * weight)
    yield "dweight", dweight, norm.centred(g) * norm.rstd
    yield "dbias", dbias, sums.over(axes, g)


def _sample_norm(sums, draw, function, shape, parameters, axes):
    x, g, weight, bias = draw(*shape), draw(*shape), draw(*parameters), draw(*parameters)
    leaves = draw.leaves(x, weight.ravel(), bias.ravel())
    y, mean, rstd = function(*leaves)
    dx, dweight, dbias = draw.gradients(y, leaves, g.reshape(y.shape))
    norm = ops.Norm(sums, x, axes, 1e-5)
    shared = [axis for axis, size in enumerate(parameters) if size == 1]
    yield "mean", mean, norm.mean
    yield "rstd", rstd, norm.rstd
    yield "y", y, fma(norm.normalised, weight, bias)
    yield "dx", dx, norm.input_gradient(g * weight, norm.rstd)
    yield "dweight", dweight, sums.over(shared, norm.normalised, g)
    yield "dbias", dbias, sums.over(shared, g)


@case
def layer_norm(sums, draw):
    def function(x, weight, bias):
        return torch.native_layer_norm(x, x.shape[1:], weight, bias, 1e-5)

    for shape in ((5, 2100), (2100, 37)):
        yield from _sample_norm(sums, draw, function, shape, (1, shape[1]), [1])


@case
def group_norm(sums, draw):
    def function(x, weight, bias):
        return torch.native_group_norm(x.flatten(1, 2), weight, bias, 4, 12, 700, 4, 1e-5)

    yield from _sample_norm(sums, draw, function, (4, 4, 3, 700), (1, 4, 3, 1), [2, 3])


def _resampling(sums, draw, function, shape, taps, count=1):
    x = draw(2, 3, *shape)
    (leaf,) = draw.leaves(x)
    result = function(leaf)
    g = draw(*result.shape)
    yield "output", result, ops.resample(sums, x, *taps) / count
    expected = ops.resample(sums, g / count, *map(ops.readers, taps, shape))
    yield "gradient", draw.gradients(result, leaf, g)[0], expected


@case
def average_pooling(sums, draw):
    def average(function, shape, windows):
        taps = [[[(at, 1) for at in window] for window in axis] for axis in windows]
        count = np.outer(*([len(window) for window in axis] for axis in windows))
        return _resampling(sums, draw, function, shape, taps, count.astype(draw.real))

    def padded(x):
        return F.avg_pool2d(x, 19, 4, 3, count_include_pad=False)

    windows = [range(max(at, 0), min(at + 19, 27)) for at in range(-3, 12, 4)]
    yield from average(padded, (27, 27), [windows] * 2)
    windows = [range(at * 50 // 3, -(-(at + 1) * 50 // 3)) for at in range(3)]
    yield from average(lambda x: F.adaptive_avg_pool2d(x, 3), (50, 50), [windows] * 2)
    x = draw(2, 6, 20, 20)
    yield "global", F.adaptive_avg_pool2d(draw.tensor(x), 1), sums.over([2, 3], x) / 400


@case
def interpolation(sums, draw):
    for shape, size, align in (((3, 4), (41, 37), False), ((11, 9), (7, 20), True)):
        taps = [ops.linear_taps(*axis, align, draw.real) for axis in zip(shape, size, strict=True)]

        def function(x, size=size, align=align):
            return F.interpolate(x, size, mode="bilinear", align_corners=align)

        yield from _resampling(sums, draw, function, shape, taps)


@case
def gradients_of_copies(sums, draw):
    def gradient(function, shape, sources):
        (leaf,) = draw.leaves(draw(2, 3, *shape))
        g = draw(2, 3, len(sources), len(sources))
        taps = ops.readers([[(source, 1)] for source in sources], shape[0])
        return draw.gradients(function(leaf), leaf, g)[0], ops.resample(sums, g, taps, taps)

    nearest = [at // 17 for at in range(34)]
    yield "nearest", *gradient(lambda x: F.interpolate(x, 34), (2, 2), nearest)
    reflected = [2, 1, 0, 1, 2, 1, 0]
    yield "reflect", *gradient(lambda x: F.pad(x, [2] * 4, "reflect"), (3, 3), reflected)
    replicated = [0] * 18 + [1] + [2] * 18
    yield "replicate", *gradient(lambda x: F.pad(x, [17] * 4, "replicate"), (3, 3), replicated)

    (leaf,) = draw.leaves(draw(40, 40)[None])
    result, index = F.max_pool2d(leaf, 19, 1, return_indices=True)
    g = draw(*result.shape)
    expected = ops.scatter(sums, np.zeros(1600, draw.real), index.numpy().ravel(), g.ravel())
    yield "maximum", draw.gradients(result, leaf, g)[0], expected


@case
def grid_sample(sums, draw):
    # Eighths of a pixel make the weights exact, whatever formula gives them.
    x, points = draw(3, 3, 3), draw.random.integers(0, 16, (1500, 2))
    (leaf,) = draw.leaves(x[None])
    grid = draw.tensor(points[None, None] / 8 - 1)
    result, g = F.grid_sample(leaf, grid, align_corners=True), draw(3, 1500)
    (column, row), (right, down) = points.T // 8, draw.real(points.T % 8 / 8)
    pixels = (row * 3 + column)[:, None] + [0, 1, 3, 4]
    weights = np.stack([a * b for a in (1 - down, down) for b in (1 - right, right)], -1)
    yield "output", result, sums.chain(weights, x.reshape(3, 9)[:, pixels])
    terms = (g[..., None] * weights).reshape(3, -1).T
    expected = ops.scatter(sums, np.zeros((9, 3), draw.real), pixels.ravel(), terms)
    yield "gradient", draw.gradients(result, leaf, g[None, :, None])[0], expected.T


@case
def fold(sums, draw):
    columns, at = draw(2, 17 * 17, 18 * 18), np.arange(34 * 34).reshape(34, 34)
    index = np.stack([at[i : i + 18, j : j + 18] for i, j in np.ndindex(17, 17)]).ravel()
    expected = ops.scatter(sums, np.zeros((at.size, 2), draw.real), index, columns.reshape(2, -1).T)
    yield "fold", F.fold(draw.tensor(columns), 34, 17), expected.T


@case
def scatters(sums, draw):
    half = draw.random.permutation(np.repeat([0, 1, 3, 4], [2200, 150, 128, 3]))
    index, old = np.tile(half, 2), draw.stored(draw(6, 5) * 2.0**-24)
    source = draw.cancelling(len(index), 5, negated=[0])
    into, where, terms = draw.tensor(old), torch.tensor(index), draw.tensor(source)
    spread = where[:, None].expand_as(terms)
    added, totals = (ops.scatter(sums, start, index, source) for start in (old, 0 * abs(old)))
    scaled = ops.scatter(sums, old, index, source, 0.3)
    yield "index_add", into.index_add(0, where, terms, alpha=0.3), scaled
    yield "index_add of columns", into.T.index_add(1, where, terms.T).T, added
    yield "scatter_add", into.scatter_add(0, spread, terms), added
    yield "index_put", into.index_put([where], terms, accumulate=True), added
    yield "put", into.put(spread * 5 + torch.arange(5), terms, accumulate=True), added
    yield "scatter_reduce", into.scatter_reduce(0, spread, terms, "sum"), added
    counts = np.bincount(index, minlength=6).astype(draw.real)[:, None]
    yield "mean", into.scatter_reduce(0, spread, terms, "mean"), added / (counts + 1)

    (table,) = draw.leaves(old)
    for name, rows in (
        ("embedding", F.embedding(where, table)),
        ("index", table[where]),
        ("index_select", table.index_select(0, where)),
        ("gather", table.gather(0, spread)),
    ):
        yield f"gradient of {name}", draw.gradients(rows, table, source)[0], totals

    order = np.argsort(index, kind="stable")
    offsets = torch.tensor(np.searchsorted(index[order], range(6)))
    yield "embedding_bag", F.embedding_bag(torch.tensor(order), terms, offsets, mode="sum"), totals
    sparse = torch.sparse_coo_tensor(where[None], terms, (6, 5), check_invariants=True)
    yield "coalesce", sparse.coalesce().to_dense(), totals
    if draw.dtype.itemsize > 2:
        yield "bincount", where.bincount(terms[:, 0], minlength=6), totals[:, 0]


@case
def scattered_products(sums, draw):
    index, old = draw.random.integers(0, 3, 900), draw(3, 5)
    source = draw.stored(1 + draw(900, 5) / 64)
    spread = torch.tensor(index)[:, None].expand(900, 5)
    actual = draw.tensor(old).scatter_reduce(0, spread, draw.tensor(source), "prod")
    yield "prod", actual, sums.ragged([source[index == at] for at in range(3)], np.multiply) * old

    left, right = draw(2, 600), draw(600, 5)
    actual = torch.sparse.mm(draw.tensor(left).to_sparse(), draw.tensor(right))
    yield "sparse mm", actual, sums.chain(left[:, None] * right.T)


def _attention(sums, draw, heads, queries, keys, features, causal):
    q, g = draw(heads, queries, features), draw(heads, queries, features)
    k, v, bias = draw(keys, features), draw(keys, features), draw(heads, queries, keys)
    if causal:
        bias = np.triu(np.full_like(bias, -np.inf), 1)
    leaves = draw.leaves(q[None], k[None, None], v[None, None], *([] if causal else [bias[None]]))
    result = F.scaled_dot_product_attention(*leaves, is_causal=causal, enable_gqa=True)
    if draw.dtype == torch.float64:
        s = sums.matmul(q, k.T) * (1 / math.sqrt(features)) + bias
        e = exp(s - s.max(-1, keepdims=True))
        yield "out", result, sums.matmul(e / sums.over([-1], e), v)
        return
    attention = ops.Attention(sums, q, k, v, bias, exp)
    yield "out", result, attention.out
    expected = attention.gradients(g)
    names = ("dq", "dk", "dv", "dbias")
    yield from zip(names, draw.gradients(result, leaves, g[None]), expected, strict=False)


@case
def attention(sums, draw):
    yield from _attention(sums, draw, 2, 3, 2100, 5, causal=False)
    yield from _attention(sums, draw, 1, 3, 4, 260, causal=False)
    yield from _attention(sums, draw, 2, 150, 150, 3, causal=True)


@case
def lstm_weight_gradients(sums, draw):
    # With one-hot inputs, W_ih's gradient holds each row's gradient of the gates.
    steps, sequences, hidden = 9, 35, 3
    rows = steps * sequences
    shapes = [(4 * hidden, rows), (4 * hidden, hidden), (4 * hidden,), (4 * hidden,)] * 2
    weights = draw.leaves(*(draw(*shape) for shape in shapes))
    x, state = torch.eye(rows).view(steps, sequences, rows), [torch.zeros(2, sequences, hidden)] * 2
    result = torch.lstm(x, state, weights, True, 1, 0.0, True, True, False)[0]
    gradients = draw.gradients(result, weights, draw(*result.shape))
    states = np.pad(result.detach().numpy(), [(1, 1), (0, 0), (0, 0)])
    for first, previous in ((0, states[:-2, :, :hidden]), (4, states[2:, :, hidden:])):
        gates = gradients[first].numpy()
        yield "W_hh", gradients[first + 1], sums.matmul(gates, previous.reshape(rows, hidden))
        yield "b_hh", gradients[first + 3], sums.lane(gates)
