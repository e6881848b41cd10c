"""OpenCV: its generator follows the stream, and Intel's IPP, which varies by CPU, stays off."""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Callable
from typing import Any

from samebits._libraries import pins
from samebits._patches import Patches, wraps
from samebits._random.keys import key_of
from samebits._random.streams import Stream, current, root

_DRAWING = ("randu", "randn", "randShuffle", "kmeans", "grabCut")


def pin_ipp(patches: Patches) -> None:
    cv2 = sys.modules["cv2"]
    if not hasattr(cv2, "ipp") or pins.came_too_late("cv2"):
        return
    if (own := os.environ.get("OPENCV_IPP", "disabled")).lower() != "disabled":
        return pins.note_limit(f"OPENCV_IPP={own} overrides the pin to disabled")
    # `setUseIPP` would cover one thread. The variable is read once, and answered with a warning.
    stderr, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.putenv("OPENCV_IPP", "disabled")
    try:
        os.dup2(null, 2)
        cv2.ipp.useIPP()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(null)
        if "OPENCV_IPP" not in os.environ:
            os.unsetenv("OPENCV_IPP")


class _SpareThread:
    """OpenCV has one generator for each thread, whose state cannot be read. So while the main
    stream has seeded its own, the streams that share the main thread draw on this one."""

    def __init__(self) -> None:
        from _queue import SimpleQueue

        self.process = os.getpid()
        self._calls: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self._results: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        _thread.start_new_thread(self._serve, ())

    def call(self, function: Callable[[], Any]) -> Any:
        self._calls.put(function)
        result, error = self._results.get()
        if error is not None:
            raise error
        return result

    def _serve(self) -> None:
        while True:
            function = self._calls.get()
            try:
                self._results.put((function(), None))
            except BaseException as error:
                self._results.put((None, error))


_spare: _SpareThread | None = None


def _on_own_generator(stream: Stream, function: Callable[[], Any]) -> Any:
    global _spare
    if stream is root or root.extras.get("opencv_thread") != _thread.get_ident():
        return function()
    if _spare is None or _spare.process != os.getpid():
        _spare = _SpareThread()
    return _spare.call(function)


def follow_streams(patches: Patches) -> None:
    cv2 = sys.modules["cv2"]
    set_seed = cv2.setRNGSeed

    @wraps(set_seed)
    def seed_own(*args: Any, **kwargs: Any) -> None:
        stream = current()
        _on_own_generator(stream, lambda: set_seed(*args, **kwargs))
        stream.extras["opencv_thread"] = _thread.get_ident()

    def following(stock: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(stock)
        def draw(*args: Any, **kwargs: Any) -> Any:
            stream = current()
            key = None
            if "opencv_thread" not in stream.extras:
                count = stream.extras["opencv_draws"] = stream.extras.get("opencv_draws", 0) + 1
                key = key_of(stream.key, "opencv", stream.birth, count)

            def seed_and_draw() -> Any:
                if key is not None:
                    set_seed(key % 2**32 - 2**31)
                return stock(*args, **kwargs)

            return _on_own_generator(stream, seed_and_draw)

        return draw

    drawing = [getattr(cv2, name) for name in _DRAWING if hasattr(cv2, name)]
    patches.rebind([(set_seed, seed_own), *((f, following(f)) for f in drawing)], [cv2])
