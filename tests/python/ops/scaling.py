"""Badly scaled inputs, and errors measured element by element: beside a tensor's largest value, the
small ones could be anything."""

import torch


def pattern(shape, period):
    """Integers around zero, in an irregular order."""
    steps = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return (steps * 7 % period - period // 2).view(shape)


def graded_lines(x):
    """Rows and columns get the same units, which keeps a matrix symmetric and definite."""
    for dim in range(-min(x.dim(), 2), 0):
        units = 1000 ** pattern([x.size(dim)] + [1] * (-1 - dim), 5)
        x = x * units.to(x.dtype)
    return x


SCALINGS = {
    "huge": lambda x: x * 1e20,
    "tiny": lambda x: x * 1e-25,
    "near overflow": lambda x: x * (torch.finfo(x.dtype).max / 16),
    "graded": lambda x: x * (1000 ** pattern(x.shape, 9)).to(x.dtype),
    "graded lines": graded_lines,
}


def nudged(x):
    """In float64, and moved by about as much as rounding to float32 moves it."""
    return x.double() * (1 + 2.0**-24 * (pattern(x.shape, 5) + 0.5))


def lost_elements(ours, stock, exact, nearby):
    """The elements that PyTorch gets right in float32 and we do not, as
    {(result, position): (our value, the right one)}.

    `nearby` are the results for nudged inputs. Where they differ, or where terms cancel exactly, an
    element hangs on its roundings, and need only be finite.
    """
    found = {}
    for number, results in enumerate(zip(ours, stock, exact, nearby, strict=True)):
        if len({x.shape for x in results}) > 1 or not results[0].is_floating_point():
            continue
        a, b, truth, near = (x.detach().to_dense().double().flatten() for x in results)
        size = truth.abs()
        is_steady = ((near - truth).abs() <= 1e-4 * size) & (truth != 0)
        is_right = torch.where(is_steady, (a - truth).abs() <= 1e-2 * size + 1e-44, a.isfinite())
        lost = truth.isfinite() & ((b - truth).abs() <= 1e-5 * size) & ~is_right
        for position in lost.nonzero().flatten().tolist():
            found[number, position] = a[position].item(), truth[position].item()
    return found
