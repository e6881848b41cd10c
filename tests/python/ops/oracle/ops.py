"""The ops that are more than one sum. Arrays hold the type of the arithmetic."""

import itertools
import math

import numpy as np

from oracle.sums import fma


def _positions(shape):
    return np.array(list(np.ndindex(*shape)))


def _gather(x, coordinates):
    """x[..., coordinates] over the trailing axes, with 0 outside."""
    rank = coordinates.shape[-1]
    inside = ((coordinates >= 0) & (coordinates < x.shape[-rank:])).all(-1)
    index = np.moveaxis(coordinates * inside[..., None], -1, 0)
    return np.where(inside, x[(..., *index)], 0)


class Convolution:
    """Of (sample, channel, *position) tensors, with a (out, in / groups, *tap) weight."""

    def __init__(self, sums, weight, stride, padding, dilation, groups):
        self.sums, self.groups, self.stride, self.shape = sums, groups, stride, weight.shape
        self.offsets = _positions(weight.shape[2:]) * dilation - padding
        self.weight = weight.reshape(groups, weight.shape[0] // groups, weight.shape[1], -1)

    def _grouped(self, x):
        return x.reshape(x.shape[0], self.groups, -1, *x.shape[2:])

    def _windows(self, x, output_shape):
        """(sample, group, channel, output position, tap)"""
        starts = _positions(output_shape) * self.stride
        return _gather(self._grouped(x), starts[:, None] + self.offsets)

    def _over_taps_and_channels(self, windows, weight):
        """`weight` is (group, result's channel, summed channel, tap)."""
        rows = windows.transpose(0, 1, 3, 4, 2)
        columns = weight.transpose(0, 3, 2, 1).reshape(self.groups, -1, weight.shape[1])
        result = self.sums.matmul(rows.reshape(*rows.shape[:3], -1), columns)
        return result.swapaxes(2, 3).reshape(len(rows), -1, rows.shape[2])

    def output(self, x, output_shape):
        result = self._over_taps_and_channels(self._windows(x, output_shape), self.weight)
        return result.reshape(*result.shape[:2], *output_shape)

    def input_gradient(self, g, input_shape):
        sources, remainders = np.divmod(
            _positions(input_shape)[:, None] - self.offsets, self.stride
        )
        takes_place = (remainders == 0).all(-1)
        result = np.zeros((len(g), self.shape[1] * self.groups, len(sources)), g.dtype)
        for taps in filter(np.any, np.unique(takes_place, axis=0)):
            inputs = (takes_place == taps).all(-1)
            windows = _gather(self._grouped(g), sources[inputs][:, taps])
            weight = self.weight.swapaxes(1, 2)[..., taps]
            result[..., inputs] = self._over_taps_and_channels(windows, weight)
        return result.reshape(*result.shape[:2], *input_shape)

    def weight_gradient(self, x, g):
        depth = len(g) * math.prod(g.shape[2:])
        rows = np.moveaxis(self._grouped(g), 0, 2).reshape(self.groups, -1, depth)
        columns = self._windows(x, g.shape[2:]).transpose(1, 0, 3, 2, 4)
        return self.sums.matmul(rows, columns.reshape(self.groups, depth, -1)).reshape(self.shape)


class Norm:
    def __init__(self, sums, x, axes, eps):
        self.sums, self.x, self.axes = sums, x, axes
        self.n = math.prod(x.shape[axis] for axis in axes)
        self.mean = sums.over(axes, x) / self.n
        self.squares = sums.over(axes, x - self.mean, x - self.mean)
        self.rstd = (1 / np.sqrt(self.squares.astype(np.float64) / self.n + eps)).astype(x.dtype)
        self.normalised = (x - self.mean) * self.rstd

    def centred(self, h):
        return self.sums.over(self.axes, self.x - self.mean, h)

    def input_gradient(self, h, scale):
        slope = ((self.centred(h) / self.n) * self.rstd) * self.rstd
        return fma(self.mean - self.x, slope, h - self.sums.over(self.axes, h) / self.n) * scale


def resample(sums, x, rows, columns):
    """`rows` and `columns` give each output's taps on that axis, as (source, weight)."""
    windows = [list(itertools.product(*taps)) for taps in itertools.product(rows, columns)]
    weights = np.zeros((len(windows), max(map(len, windows))), x.dtype)
    sources = np.zeros((2, *weights.shape), int)
    for at, window in enumerate(windows):
        for tap, ((row, height), (column, width)) in enumerate(window):
            sources[:, at, tap] = row, column
            weights[at, tap] = height * width
    result = sums.chain(weights, x[..., sources[0], sources[1]])
    return result.reshape(*x.shape[:-2], len(rows), len(columns))


def readers(taps, size):
    """For each source, the taps that read it, in ascending order of output."""
    return [
        [(output, weight) for output, own in enumerate(taps) for at, weight in own if at == source]
        for source in range(size)
    ]


def linear_taps(size, outputs, align_corners, real):
    step = real(size - 1) / real(outputs - 1) if align_corners else real(size) / real(outputs)
    taps = []
    for i in map(real, range(outputs)):
        at = step * i if align_corners else max(step * (i + 0.5) - 0.5, real(0))
        below = int(at)
        taps.append([(below, 1 - (at - below)), (min(below + 1, size - 1), at - below)])
    return taps


def scatter(sums, old, index, source, alpha=1):
    """Along the first axis."""
    totals = sums.ragged([source[index == at] for at in range(len(old))])
    has_terms = np.isin(np.arange(len(old)), index).reshape(-1, *[1] * (old.ndim - 1))
    return np.where(has_terms, totals * alpha + old, old)


class Attention:
    """q is (head, query, feature), and its heads share one k and v of (key, feature)."""

    def __init__(self, sums, q, k, v, bias, exp):
        self.sums, self.q, self.k, self.v = sums, q, k, v
        self.scale = 1 / math.sqrt(q.shape[-1])
        s = sums.matmul(q, k.T) * self.scale + bias
        e = exp(s - s.max(-1, keepdims=True))
        total = sums.over([-1], e)
        self.out, self.p = sums.matmul(e, v) / total, e / total

    def gradients(self, g):
        """Of q, k, v and the bias."""
        sums = self.sums
        ds = self.p * (sums.matmul(g, self.v.T) - sums.over([-1], g, self.out))

        def over_queries(a, b):
            return sums.matmul(a.reshape(-1, a.shape[-1]).T, b.reshape(-1, b.shape[-1]))

        dq, dk = sums.matmul(ds, self.k) * self.scale, over_queries(ds, self.q) * self.scale
        return dq, dk, over_queries(self.p, g), ds
