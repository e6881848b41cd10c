"""A stream is one state for each of `random`, NumPy and PyTorch, and a key to derive others from.

Keys decide users' bits: docs/randomness.md defines them, and they change only with the numerics.
"""

from __future__ import annotations

import _thread
import sys

from samebits._random.twisters import NumpyTwister, PythonTwister, Spares, seed_numpy, seed_python

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def key_of(*parts: object) -> int:
    """63 bits, so that a key is a valid seed everywhere."""
    blake2b = (sys.modules.get("hashlib") or __import__("hashlib")).blake2b
    text = "/".join(map(str, parts))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little") >> 1


def calling_package(*skipped: str) -> str:
    """The top-level package of the nearest caller outside samebits and `skipped`."""
    frame = sys._getframe(1)
    while True:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_back is None or (package != "samebits" and package not in skipped):
            return "__main__" if package == "__mp_main__" else package
        frame = frame.f_back


class _Current(_thread._local):
    stream: Stream | None = None


class Stream:
    """`with stream:` makes it the caller's. Each library's state is made when first used."""

    __slots__ = ("_borrowed", "_outer", "birth", "counts", "key", "numpy", "python", "torch")

    # Set once PyTorch is loaded. The second gives the stream of a thread that autograd runs.
    torch_state: Callable[[int], Any] | None = None
    travelling: Callable[[], Stream | None] | None = None
    entered_without_torch = 0

    def __init__(self, key: int) -> None:
        self.birth = key  # seeds the libraries
        self.key = key  # follows the latest seeding call
        self.counts: dict[str, int] = {}
        self.python: Any = None
        self.numpy: Any = None
        self.torch: Any = None
        self._borrowed: list[tuple[Spares, Any]] = []

    def __enter__(self) -> Stream:
        self._outer, _current.stream = _current.stream, self
        if Stream.torch_state is None:
            Stream.entered_without_torch += 1
        else:
            (self.torch or self.make_torch()).enter(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.stream = self._outer
        if self.torch is None or not self.torch.exit():
            Stream.entered_without_torch -= 1

    def derive(self, kind: str, package: str) -> int:
        """A new key. Each package counts for itself, so a library's threads do not move yours."""
        name = f"{kind}/{package}"
        count = self.counts[name] = self.counts.get(name, 0) + 1
        return key_of(self.key, name, count)

    def follow_seed(self, seed: object) -> None:
        self.key = key_of("seed", seed)
        self.counts = {}

    def make_python(self) -> Any:
        self.python = self._borrow(_spare_python)
        return self.python

    def make_numpy(self) -> Any:
        self.numpy = self._borrow(_spare_numpy)
        return self.numpy

    def make_torch(self) -> Any:
        assert Stream.torch_state is not None
        self.torch = Stream.torch_state(self.birth)
        return self.torch

    def become(self, key: int) -> None:
        """As a new stream would be, at a fraction of the cost. It may be entered."""
        self.birth = self.key = key
        if self.counts:
            self.counts = {}
        if self._borrowed:
            self.give_back()
        if self.torch is not None:
            self.torch.become(key)

    def run_once(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            self.give_back()

    def give_back(self) -> None:
        """Forgets the states of `random` and NumPy."""
        self.python = self.numpy = None
        while self._borrowed:
            spares, twister = self._borrowed.pop()
            spares.free.append(twister)

    def _borrow(self, spares: Spares) -> Any:
        twister = spares.take()
        self._borrowed.append((spares, twister))
        return twister.seeded(self.birth)


class RootStream(Stream):
    """The main thread's, which uses the libraries' own global generators."""

    __slots__ = ("seed", "seed_torch")

    def __init__(self) -> None:
        super().__init__(0)
        self.seed: int | None = None  # None in a child process, which has only a key
        self.seed_torch: Callable[[], None] | None = None

    def restart(self, *, seed: int | None = None, key: int = 0) -> None:
        self.seed = seed
        self.birth = self.key = key if seed is None else key_of("seed", seed)
        self.counts = {}
        if self.python is not None:
            self.adopt_python(self.python)
        if self.numpy is not None:
            self.adopt_numpy(self.numpy)
        if self.seed_torch is not None:
            self.seed_torch()

    def adopt_python(self, generator: Any) -> None:
        self.python = generator
        if self.seed is None:
            seed_python(generator, self.birth)
        else:
            generator.seed(self.seed)

    def adopt_numpy(self, generator: Any) -> None:
        self.numpy = generator
        if type(generator._bit_generator).__name__ != "MT19937":
            generator.__init__(0)
        if self.seed is None:
            seed_numpy(generator, self.birth)
        else:
            generator.seed(self.seed)


_current = _Current()
_spare_python, _spare_numpy = Spares(PythonTwister), Spares(NumpyTwister)
root = RootStream()


def current() -> Stream:
    stream = _current.stream
    if stream is None and Stream.travelling is not None:
        stream = Stream.travelling()
    return stream or root


def leave_all_streams() -> None:
    """For the one thread of a forked child."""
    _current.stream = None
