"""Numba has its own two generators on each thread. They are swapped as streams come and go."""

from __future__ import annotations

import _thread
import ctypes
import sys

from samebits._hazards.alarms import WARNING, Hazard, alarms
from samebits._location import user_line
from samebits._patches import Patches, wraps
from samebits._random._twister import fill
from samebits._random.generators import counterpart_of
from samebits._random.keys import key_of
from samebits._random.streams import Stream, current

# Numba sets `is_initialized` to 1 when it is seeded, and only tests it against 0.
_SEEDED_BY_SCRIPT, _SEEDED_BY_STREAM = 1, 2


class _State(ctypes.Structure):
    """Numba's `rnd_state_t`, which its compiled code addresses field by field."""

    _fields_ = (
        ("index", ctypes.c_int),
        ("words", ctypes.c_uint32 * 624),
        ("has_gauss", ctypes.c_int),
        ("gauss", ctypes.c_double),
        ("is_initialized", ctypes.c_int),
    )


class _Generators(_thread._local):
    """This thread's generators hold the state of its current stream."""

    def __init__(self) -> None:
        helpers = sys.modules["numba._helperlib"]
        addresses = helpers.rnd_get_py_state_ptr(), helpers.rnd_get_np_state_ptr()
        self._states = [_State.from_address(address) for address in addresses]
        self._outer: list[bytes] = []

    def read(self) -> bytes:
        return b"".join(map(bytes, self._states))

    def enter(self, stream: Stream) -> None:
        self._outer.append(self.read())
        self.load(stream)

    def exit(self, stream: Stream) -> None:
        stream.extras["numba"] = self.read()
        if self._outer:
            self._write(self._outer.pop())
        else:  # Numba was imported inside this stream
            self.load(current())

    def load(self, stream: Stream) -> None:
        if saved := stream.extras.get("numba"):
            self._write(saved)
        else:
            self._seed(stream, self._states)

    def follow_seed(self, stream: Stream) -> None:
        """As a generator without a seed, it does not repeat when a seed is given again."""
        stream.extras["numba_seedings"] = stream.extras.get("numba_seedings", 0) + 1
        self._seed(stream, [s for s in self._states if s.is_initialized != _SEEDED_BY_SCRIPT])

    def _seed(self, stream: Stream, states: list[_State]) -> None:
        key = key_of(stream.key, "numba", stream.birth, stream.extras.get("numba_seedings", 0))
        for state in states:
            fill(state.words, key ^ (state is self._states[0]) << 63)
            state.index, state.has_gauss, state.is_initialized = 0, 0, _SEEDED_BY_STREAM

    def _write(self, saved: bytes) -> None:
        size = ctypes.sizeof(_State)
        for at, state in enumerate(self._states):
            ctypes.memmove(ctypes.addressof(state), saved[at * size : (at + 1) * size], size)


def follow_streams(patches: Patches) -> None:
    generators = _Generators()
    generators.load(current())
    patches.replace(Stream, "thread_state", generators)


def compile_either_generator(_: Patches) -> None:
    """Numba knows `random.random` and the like by identity, as they were when it first compiled."""
    known = sys.modules["numba.core.typing.templates"].builtin_registry.globals
    pairs = [(counterpart_of(function), kind) for function, kind in known]
    drawing = {entry for entry, (other, _) in zip(known, pairs, strict=True) if other is not None}
    known += [pair for pair in pairs if pair[0] is not None and pair not in drawing]


def warn_of_threads(patches: Patches) -> None:
    """Limiting them would make a script's own `set_num_threads` fail."""
    module = sys.modules["numba.np.ufunc.parallel"]
    start = module._launch_threads

    @wraps(start)
    def start_and_warn() -> None:
        if module._is_initialized:
            return
        reason = (
            "runs `parallel=True` code on its own threads, whose sums follow their number and "
            "whose draws have no seed (seed in each iteration, and keep sums out of `prange`)"
        )
        alarms.sound(Hazard("workers", WARNING, "Numba", reason, user_line()))
        start()

    patches.replace(module, "_launch_threads", start_and_warn)
