"""Tells PyTorch's side where a piece of work begins that another thread might have got."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class _Work:
    def __init__(self) -> None:
        self.is_shared_out = False  # whether any threads have taken work from a common source
        # PyTorch's side replaces these.
        self.begin_item: Callable[[], None] = lambda: None
        self.end_item: Callable[[], None] = lambda: None
        self.torch_state: Callable[[], object] = lambda: None


work = _Work()
