"""Knows whether this thread is fetching a DataLoader's batch."""

from __future__ import annotations

import _thread

from samebits._hazards._observer import tick


class Fetch:
    """`with fetch:` marks the time in which a dataset or a sampler runs."""

    __slots__ = ("_outer", "began", "is_in_worker", "is_of_map")

    def __init__(self, *, is_in_worker: bool = False, is_of_map: bool = False) -> None:
        self.began = tick()  # a generator that was seeded later does not depend on the worker
        self.is_in_worker = is_in_worker
        self.is_of_map = is_of_map

    def __enter__(self) -> None:
        self._outer, fetching.now = fetching.now, self
        time = tick()  # so that each generator's next draw is seen
        if self.is_of_map:
            self.began = time

    def __exit__(self, *_: object) -> None:
        fetching.now = self._outer


class _Fetching(_thread._local):
    now: Fetch | None = None


fetching = _Fetching()
