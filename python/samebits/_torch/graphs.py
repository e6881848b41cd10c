"""Sees CUDA graphs captured and replayed, so that each replay can draw new random numbers."""

import functools
import weakref
from typing import Any

import torch
from samebits._patches import Patches
from samebits._torch import _native

_draws: "weakref.WeakKeyDictionary[object, _native.GraphDraws]" = weakref.WeakKeyDictionary()


def patch_graphs(patches: Patches) -> None:
    kind: Any = torch.cuda.CUDAGraph
    stock_begin, stock_end = kind.capture_begin, kind.capture_end

    @functools.wraps(stock_begin)
    def capture_begin(graph: Any, *args: Any, **kwargs: Any) -> None:
        draws = _native.GraphDraws(torch.cuda.current_device())
        stock_begin(graph, *args, **kwargs)
        _patch_replay()
        _draws[graph] = draws

    @functools.wraps(stock_end)
    def capture_end(graph: Any) -> None:
        if graph in _draws and not _draws[graph].end_capture():
            del _draws[graph]
        stock_end(graph)

    patches.replace(kind, "capture_begin", capture_begin)
    patches.replace(kind, "capture_end", capture_end)


@functools.cache
def _patch_replay() -> None:
    """For good: without it, a graph that outlives `disable` would repeat its numbers."""
    kind: Any = torch.cuda.CUDAGraph
    stock_replay, stock_reset = kind.replay, kind.reset

    @functools.wraps(stock_replay)
    def replay(graph: Any) -> None:
        if (draws := _draws.get(graph)) is not None:
            draws.draw_for_replay()
        stock_replay(graph)

    @functools.wraps(stock_reset)
    def reset(graph: Any) -> None:
        stock_reset(graph)
        _draws.pop(graph, None)

    kind.replay, kind.reset = replay, reset
