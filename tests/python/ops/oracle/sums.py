"""The fused multiply-add and the two sums. Each sum is over the last axis, and broadcasts."""

from dataclasses import dataclass

import numpy as np


def _two_sum(a, b):
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _add_to_odd(a, b):
    """An inexact sum takes its odd neighbour, so that a later rounding sees no false tie."""
    total, error = _two_sum(a, b)
    is_even = (total.view(np.int64) & 1) == 0
    return np.where((error != 0) & is_even, np.nextafter(total, np.copysign(np.inf, error)), total)


def _halves(x):
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def fma(a, b, c):
    """For finite values. In float64 the product must be far from underflow and overflow."""
    if np.result_type(a, b, c) == np.float32:
        a, b, c = (np.asarray(x, np.float32).astype(np.float64) for x in (a, b, c))
        return _add_to_odd(a * b, c).astype(np.float32)
    # Boldo and Melquiond's emulation, on Dekker's exact product.
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    high, low = _two_sum(c, product)
    return high + _add_to_odd(low, error)


def _runs(x, length, fill):
    """Splits the last axis. Trailing zeros never change a sum, so they fill the last run."""
    count = max(-(-x.shape[-1] // length), 1)
    filler = np.full((*x.shape[:-1], count * length - x.shape[-1]), fill, x.dtype)
    return np.concatenate([x, filler], -1).reshape(*x.shape[:-1], count, length)


@dataclass(frozen=True)
class Sums:
    """The defaults are the page's. Any other value gives a wrong order."""

    run: int = 256
    fan_in: int = 16
    block: int = 2048
    lanes: int = 32
    fused: bool = True
    backwards: bool = False

    def _factors(self, a, b):
        factors = [a] if b is None else [a, b] if self.fused else [a * b]
        return [x[..., ::-1] if self.backwards else x for x in factors]

    @staticmethod
    def _fold(factors, steps, combine):
        total = factors[0].dtype.type(combine.identity)
        for i in range(max(steps, 1)):
            terms = [x[..., i] for x in factors]
            total = fma(*terms, total) if terms[1:] else combine(total, *terms)
        return total

    def chain(self, a, b=None, combine=np.add):
        runs = [_runs(x, self.run, combine.identity) for x in self._factors(a, b)]
        totals = self._fold(runs, min(self.run, a.shape[-1]), combine)
        while totals.shape[-1] > 1:
            totals = self._fold(
                [_runs(totals, self.fan_in, combine.identity)], self.fan_in, combine
            )
        return totals[..., 0] + 0

    def lane(self, a, b=None, combine=np.add):
        depth = min(self.block // self.lanes, max(-(-a.shape[-1] // self.lanes), 1))
        blocks = [_runs(x, depth * self.lanes, combine.identity) for x in self._factors(a, b)]
        columns = [x.reshape(*x.shape[:-1], depth, self.lanes).swapaxes(-1, -2) for x in blocks]
        lanes = self._fold(columns, depth, combine)
        while lanes.shape[-1] > 1:
            lanes = combine(*np.split(lanes, 2, -1))
        totals = lanes[..., 0] + 0
        return totals[..., 0] if totals.shape[-1] == 1 else self.lane(totals, combine=combine)

    def over(self, axes, a, b=None, combine=np.add):
        """The lane sum over any axes, which stay with size 1."""
        axes = sorted(axis % a.ndim for axis in axes)
        factors = [a] if b is None else np.broadcast_arrays(a, b)
        kept = [1 if axis in axes else size for axis, size in enumerate(factors[0].shape)]
        rows = [np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, -1) for x in factors]
        return self.lane(*rows, combine=combine)

    def matmul(self, a, b):
        return self.chain(a[..., :, None, :], b.swapaxes(-1, -2)[..., None, :, :])

    def ragged(self, rows, combine=np.add):
        """The chain sum of each of several lists of terms, whose lengths differ."""
        width = max(map(len, rows))
        padded = np.full((len(rows), width, *rows[0].shape[1:]), combine.identity, rows[0].dtype)
        for into, row in zip(padded, rows, strict=True):
            into[: len(row)] = row
        return self.chain(np.moveaxis(padded, 1, -1), combine=combine)
