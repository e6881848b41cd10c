"""A stream is a state for each of `random`, NumPy and PyTorch, and a key to derive others from."""

from __future__ import annotations

import _thread
import os

from samebits._hazards._observer import forget_generators
from samebits._random.keys import key_of
from samebits._random.seedings import Seeding, Seedings
from samebits._random.twisters import NumpyTwister, PythonTwister, Spares, seed_numpy, seed_python

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Current(_thread._local):
    stream: Stream | None = None


class Stream:
    """`with stream:` makes it the caller's. Each library's state is made when first used."""

    __slots__ = (
        "_borrowed", "_outer", "_seedings", "birth", "counts", "extras", "has_siblings", "key",
        "numpy", "python", "torch",
    )  # fmt: skip

    # Set once PyTorch is loaded. The second gives the stream of a thread that autograd runs.
    torch_state: Callable[[int], Any] | None = None
    travelling: Callable[[], Stream | None] | None = None
    entered_without_torch = 0
    # Whether other libraries' generators follow streams, and one that each thread must swap.
    follows_libraries = False
    thread_state: Any = None

    def __init__(self, key: int, has_siblings: bool = True) -> None:
        self.birth = key  # seeds the libraries
        self.key = key  # follows the latest seeding call that stands
        self.counts: dict[str, int] = {}
        self.has_siblings = has_siblings  # which may have been given the same seeds
        self._seedings: Seedings | None = None
        self.python: Any = None
        self.numpy: Any = None
        self.torch: Any = None
        self.extras: dict[str, Any] = {}  # of other libraries
        self._borrowed: list[tuple[Spares, Any]] = []

    def __enter__(self) -> Stream:
        self._outer, _current.stream = _current.stream, self
        forget_generators()
        if Stream.thread_state is not None:
            Stream.thread_state.enter(self)
        if Stream.torch_state is None:
            Stream.entered_without_torch += 1
        else:
            (self.torch or self.make_torch()).enter(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.stream = self._outer
        forget_generators()
        if Stream.thread_state is not None:
            Stream.thread_state.exit(self)
        if self.torch is None or not self.torch.exit():
            Stream.entered_without_torch -= 1

    def derive(self, kind: str, package: str) -> int:
        """A new key. Each package counts for itself, so a library's threads do not move yours."""
        name = f"{kind}/{package}"
        count = self.counts[name] = self.counts.get(name, 0) + 1
        return key_of(self.key, name, count)

    def derive_for_generator(self, package: str) -> int:
        """Never the same key twice, since on stock each generator without a seed is new."""
        if self._seedings is None or not self._seedings.latest.is_call:
            return self.derive("generator", package)
        name = f"generator/{package}"
        return key_of(self.key, name, self._seedings.count_generator(name))

    def follow_seed(self, library: str, seed: object) -> None:
        self.seedings().add(library, key_of("seed", seed), is_call=True)
        self._follow_latest()
        if Stream.thread_state is not None:
            Stream.thread_state.follow_seed(self)

    def leave_seed(self, library: str, package: str) -> None:
        """Before `seed()` without a value. The first use of a seed keeps its keys."""
        if self._seedings is None or not self._seedings.latest.is_call:
            return
        self._seedings.last_generator_count(f"generator/{package}")
        if self._seedings.latest.is_repeat or self.identity():
            key = key_of(self.derive_for_generator(package), self.identity())
            self._seedings.add(library, key, is_call=False)
            self._follow_latest()

    def follow_state(self, library: str, state: object) -> None:
        if self._seedings is not None:
            self._seedings.note_restored(library, state)
            self._follow_latest()

    def identity(self) -> str:
        """What tells it from other streams with the same seed. The first of a kind has none."""
        return str(self.birth) if self.has_siblings else ""

    def seedings(self) -> Seedings:
        if self._seedings is None:
            self._seedings = Seedings(Seeding(self.key, self.counts, is_call=False))
        return self._seedings

    def restore_seedings(self, seedings: Seedings) -> None:
        self._seedings = seedings
        self._follow_latest()

    def _follow_latest(self) -> None:
        latest = self.seedings().latest
        self.key, self.counts = latest.key, latest.counts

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
        self._seedings = None
        if self.counts:
            self.counts = {}
        if self._borrowed:
            self.give_back()
        if self.torch is not None:
            self.torch.become(key)
        self.restore_extras({})

    def restore_extras(self, extras: dict[str, Any]) -> None:
        self.extras = extras
        if Stream.thread_state is not None and self is current():
            Stream.thread_state.load(self)

    def run_once(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            self.give_back()

    def give_back(self) -> None:
        """Forgets the states of `random` and NumPy."""
        self.python = self.numpy = None
        forget_generators()
        while self._borrowed:
            spares, twister = self._borrowed.pop()
            spares.free.append(twister)

    def _borrow(self, spares: Spares) -> Any:
        twister = spares.take()
        self._borrowed.append((spares, twister))
        return twister.seeded(self.birth)


class SampleStream(Stream):
    """For a loader's samples, whose seeding calls all come again in the next epoch."""

    __slots__ = ()

    def derive_for_generator(self, package: str) -> int:
        key = super().derive_for_generator(package)
        is_seeded = self._seedings is not None and self._seedings.latest.is_call
        return key_of(key, self.birth) if is_seeded else key


class RootStream(Stream):
    """The main thread's, which uses the libraries' own global generators."""

    __slots__ = ("seed", "seed_torch")

    def __init__(self) -> None:
        super().__init__(0)
        self.seed: int | None = None  # None in a child process, which has only a key
        self.seed_torch: Callable[[], None] | None = None

    def identity(self) -> str:
        rank = os.environ.get("RANK", "0")
        return super().identity() + ("" if rank == "0" else f"rank{rank}")

    def restart(self, *, seed: int | None = None, key: int = 0, has_siblings: bool = False) -> None:
        self.seed, self.has_siblings, self._seedings = seed, has_siblings, None
        self.birth = self.key = key if seed is None else key_of("seed", seed)
        self.counts = {}
        if self.python is not None:
            self.adopt_python(self.python)
        if self.numpy is not None:
            self.adopt_numpy(self.numpy)
        self.restore_extras({})
        if self.seed_torch is not None:
            self.seed_torch()

    def adopt_python(self, generator: Any) -> None:
        self.python = generator
        forget_generators()
        if self.seed is None:
            seed_python(generator, self.birth)
        else:
            generator.seed(self.seed)

    def adopt_numpy(self, generator: Any) -> None:
        self.numpy = generator
        forget_generators()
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
    forget_generators()


def is_entered(stream: Stream) -> bool:
    """On this thread, and not merely lent to it by autograd."""
    return stream is _current.stream
