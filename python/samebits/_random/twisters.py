"""Seeds the Mersenne Twisters of `random` and NumPy from a key, and keeps spare ones.

Their own seeding takes 7 and 12 microseconds, and making a NumPy one far longer, which is too much
for each sample of a loader. So the words are written in place, where they are seen to lie. The slow
way, through the public interface, gives the same numbers.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WORDS = 624
# Keys have 63 bits, and PyTorch takes them as they are. These keep the three libraries apart.
_PYTHON_SALT = 1 << 63
_NUMPY_SALT = 3 << 62


def _words(key: int) -> list[int]:
    from samebits._random._twister import fill

    words = memoryview(bytearray(4 * _WORDS))
    fill(words, key)
    return words.cast("I").tolist()


def seed_python(generator: Any, key: int) -> None:
    generator.setstate((3, (*_words(key ^ _PYTHON_SALT), 0), None))


def seed_numpy(generator: Any, key: int) -> None:
    generator.set_state(("MT19937", _words(key ^ _NUMPY_SALT), 0))


def _view(address: int, expected: list[int]) -> memoryview | None:
    """Of the words at `address`, if they are the expected ones."""
    import ctypes

    view = memoryview((ctypes.c_uint32 * len(expected)).from_address(address)).cast("B").cast("I")
    return view if view.tolist() == expected else None


class PythonTwister:
    def __init__(self) -> None:
        from samebits._random._twister import fill

        self._fill = fill
        self.generator = sys.modules["random"].Random(0)
        self.generator.random()
        *words, position = self.generator.getstate()[1]
        fits = type(self.generator).__basicsize__ >= object.__basicsize__ + 4 * (_WORDS + 1)
        address = id(self.generator) + object.__basicsize__
        self._state = _view(address, [position, *words]) if fits else None

    def seeded(self, key: int) -> Any:
        if self._state is None:
            seed_python(self.generator, key)
        else:
            self._fill(self._state[1:], key ^ _PYTHON_SALT)
            self._state[0] = 0
            self.generator.gauss_next = None
        return self.generator


class NumpyTwister:
    def __init__(self) -> None:
        from samebits._random._twister import fill

        self._fill = fill
        library = sys.modules["numpy.random"]
        self._bits = library.MT19937(0)
        self.generator = library.RandomState(self._bits)
        state = self._bits.state["state"]
        self._state = _view(self._bits.ctypes.state_address, [*state["key"].tolist(), state["pos"]])

    def seeded(self, key: int) -> Any:
        # This drops a cached Gaussian, and any other bit generator that the script put in.
        self.generator.__init__(self._bits)
        if self._state is None:
            seed_numpy(self.generator, key)
        else:
            self._fill(self._state[:_WORDS], key ^ _NUMPY_SALT)
            self._state[_WORDS] = 0
        return self.generator


class Spares:
    """Twisters that no stream is using."""

    def __init__(self, kind: type[PythonTwister | NumpyTwister]) -> None:
        self._kind = kind
        self.free: list[PythonTwister | NumpyTwister] = []

    def take(self) -> PythonTwister | NumpyTwister:
        try:
            return self.free.pop()
        except IndexError:
            return self._kind()
