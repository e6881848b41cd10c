"""A run's options, and how they reach child processes."""

from __future__ import annotations

import operator
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

LEVELS = ("portable", "machine")
NUMERICS = (1, 2)
SETTINGS_VARIABLE = "SAMEBITS_SETTINGS"
JOURNAL_VARIABLE = "SAMEBITS_JOURNAL"
STREAM_VARIABLE = "SAMEBITS_STREAM"
WATCH_VARIABLE = "SAMEBITS_WATCH"
HASH_VARIABLE = "PYTHONHASHSEED"
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_boot")


class Settings:
    def __init__(
        self,
        seed: int,
        level: str,
        strict: bool,
        origin: str = "samebits.enable",
        libraries: bool = True,
        numerics: int = 1,
    ) -> None:
        if isinstance(seed, bool) or not hasattr(seed, "__index__"):
            raise TypeError(f"the seed must be an integer, not {seed!r}")
        # PyTorch's CPU generator would silently ignore the higher bits.
        if not 0 <= operator.index(seed) < 2**32:
            raise ValueError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
        if level not in LEVELS:
            raise ValueError(f"the level must be 'portable' or 'machine', not {level!r}")
        if isinstance(numerics, bool) or numerics not in NUMERICS:
            raise ValueError(f"the numerics version must be 1 or 2, not {numerics!r}")
        self.numerics = int(numerics)
        self.seed = operator.index(seed)
        self.level = level
        self.strict = bool(strict)
        self.origin = origin  # of the seed
        self.libraries = bool(libraries)  # whether those around PyTorch are pinned and followed

    @classmethod
    def inherited(cls) -> Settings | None:
        if SETTINGS_VARIABLE not in os.environ:
            return None
        seed, level, strict, libraries, numerics, origin = os.environ[SETTINGS_VARIABLE].split(
            ",", 5
        )
        return cls(int(seed), level, strict == "True", origin, libraries == "True", int(numerics))

    def encoded(self) -> str:
        return (
            f"{self.seed},{self.level},{self.strict},{self.libraries},{self.numerics},{self.origin}"
        )


def starting_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What a Python with this environment also needs, to start samebits and hash repeatably."""
    paths = environment.get("PYTHONPATH", "")
    others = [path for path in paths.split(os.pathsep) if path != BOOT_FOLDER] if paths else []
    hash_seed = environment.get(HASH_VARIABLE, "")
    return {
        "PYTHONPATH": os.pathsep.join([BOOT_FOLDER, *others]),
        HASH_VARIABLE: hash_seed if hash_seed.isdigit() else "0",
    }


def covered_environment(environment: dict[str, str]) -> dict[str, str]:
    """A child's environment, with what it needs to be a part of this run."""
    shared = (SETTINGS_VARIABLE, JOURNAL_VARIABLE, WATCH_VARIABLE)
    ours = {name: os.environ[name] for name in shared if name in os.environ}
    return ours | environment | starting_variables(environment)


def fresh_environment(settings: Settings | None) -> dict[str, str]:
    """For a run that stands alone, even inside another. No settings means stock PyTorch."""
    inherited = (SETTINGS_VARIABLE, JOURNAL_VARIABLE, STREAM_VARIABLE, WATCH_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    if settings is not None:
        environment[SETTINGS_VARIABLE] = settings.encoded()
    return environment | starting_variables(environment)
