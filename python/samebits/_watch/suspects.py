"""On stock PyTorch, notes the usual reasons why data differs. It changes no result."""

import contextlib
import linecache
import os
import re
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from samebits._hazards.draws import note_own_seed
from samebits._listings import Entries, replace_listings
from samebits._location import USER, is_standard_library, owner_of, user_line
from samebits._patches import Patches, wraps
from samebits._random.generators import redirect
from samebits._random.keys import key_of

_MAX_NOTES = 2000


class Note(NamedTuple):
    kind: str
    line: str
    subject: str = ""
    key: int = 0
    value: int = 0


class _Suspects:
    def __init__(self, report: Callable[[Note], None]) -> None:
        self._report = report
        self._told: set[Note] = set()
        self._threads: dict[str, set[int]] = {}
        self._seeded: set[str] = set()

    def tell(self, kind: str, subject: str, key: int = 0, value: int = 0) -> None:
        note = Note(kind, user_line(), subject, key, value)
        if note not in self._told and len(self._told) < _MAX_NOTES:
            self._told.add(note)
            self._report(note)

    def seeded(self, subject: str) -> None:
        self._seeded.add(subject)

    def used(self, subject: str) -> None:
        threads = self._threads.setdefault(subject, set())
        if threading.get_ident() in threads or not _is_for_the_script():
            return
        threads.add(threading.get_ident())
        if subject not in self._seeded:
            self.tell("unseeded-generator", subject)
        if threading.current_thread() is not threading.main_thread():
            self.tell("shared-generator", subject)

    def made_without_seed(self) -> None:
        # NumPy also asks for entropy on its way to RandomState(seed).
        if _is_for_the_script() and not re.search(r"RandomState\(\s*[^\s)]", _calling_text()):
            self.tell("unseeded-generator", "A generator that is made here")

    def listed(self, names: list[Any]) -> None:
        if _is_for_the_script(through_standard_library=True):
            self.tell("listing", "", key_of(*sorted(names)), key_of(*names))


def _callers() -> list[Any]:
    """Innermost first, without samebits and `random`."""
    frames, frame = [], sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ("samebits", "random"):
            frames.append(frame)
    return frames


def _is_for_the_script(through_standard_library: bool = False) -> bool:
    """Not while a library is imported, and not for the standard library's own ends."""
    files = [frame.f_code.co_filename for frame in _callers()]
    if not files or (is_standard_library(files[0]) and not through_standard_library):
        return False
    ends = (file for file in files if owner_of(file) == USER or "importlib" in file)
    return "importlib" not in next(ends, "")


def _calling_text() -> str:
    frame = _callers()[0]
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)


def watch_suspects(patches: Patches, report: Callable[[Note], None]) -> None:
    suspects = _Suspects(report)
    patches.when_imported("random", lambda: _watch_random(patches, suspects))
    patches.when_imported("numpy.random", lambda: _watch_numpy(patches, suspects))

    def listed_names(names: list[Any]) -> list[Any]:
        suspects.listed(names)
        return names

    def listed_entries(entries: Any) -> Entries:
        with contextlib.closing(entries):
            found: list[os.DirEntry[Any]] = list(entries)
        suspects.listed([entry.name for entry in found])
        return Entries(found)

    replace_listings(patches, listed_names, listed_entries)


def _watch_global(
    patches: Patches, suspects: _Suspects, subject: str, stock: Any, homes: Any
) -> None:
    def pick(method: str) -> Any:
        if method in ("seed", "setstate", "set_state", "_bit_generator"):
            suspects.seeded(subject)
        elif not method.startswith(("get", "_")) or method == "getrandbits":
            suspects.used(subject)
        return stock

    redirect(patches, homes[0].__name__, stock, pick, homes)


def _watch_random(patches: Patches, suspects: _Suspects) -> None:
    random = sys.modules["random"]
    seed = random.Random.seed

    @wraps(seed)
    def noted_seed(generator: Any, a: Any = None, version: int = 2) -> None:
        if a is None:
            suspects.made_without_seed()
        seed(generator, a, version)
        note_own_seed(generator, a)

    patches.replace(random.Random, "seed", noted_seed)
    _watch_global(patches, suspects, "Python's `random`", random._inst, [random])


def _watch_numpy(patches: Patches, suspects: _Suspects) -> None:
    library = sys.modules["numpy.random"]
    entropy = library.bit_generator.randbits

    def noted_entropy(bits: int) -> Any:
        suspects.made_without_seed()
        return entropy(bits)

    patches.replace(library.bit_generator, "randbits", noted_entropy)
    homes = [library, library.mtrand]
    _watch_global(patches, suspects, "NumPy's global generator", library.mtrand._rand, homes)
