"""A run's options, and how they reach child processes."""

from __future__ import annotations

import operator
import os

LEVELS = ("portable", "machine")
SETTINGS_VARIABLE = "SAMEBITS_SETTINGS"
JOURNAL_VARIABLE = "SAMEBITS_JOURNAL"
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_boot")


class Settings:
    def __init__(
        self, seed: int, level: str, strict: bool, origin: str = "samebits.enable"
    ) -> None:
        if isinstance(seed, bool) or not hasattr(seed, "__index__"):
            raise TypeError(f"the seed must be an integer, not {seed!r}")
        # PyTorch's CPU generator would silently ignore the higher bits.
        if not 0 <= operator.index(seed) < 2**32:
            raise ValueError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
        if level not in LEVELS:
            raise ValueError(f"the level must be 'portable' or 'machine', not {level!r}")
        self.seed = operator.index(seed)
        self.level = level
        self.strict = bool(strict)
        self.origin = origin  # of the seed

    @classmethod
    def inherited(cls) -> Settings | None:
        if SETTINGS_VARIABLE not in os.environ:
            return None
        seed, level, strict, origin = os.environ[SETTINGS_VARIABLE].split(",", 3)
        return cls(int(seed), level, strict == "strict", origin)

    def environment(self) -> dict[str, str]:
        """The variables that make a new Python process start with these settings."""
        strict = "strict" if self.strict else "lenient"
        paths = os.environ.get("PYTHONPATH", "")
        others = [path for path in paths.split(os.pathsep) if path != BOOT_FOLDER] if paths else []
        return {
            SETTINGS_VARIABLE: f"{self.seed},{self.level},{strict},{self.origin}",
            "PYTHONPATH": os.pathsep.join([BOOT_FOLDER, *others]),
        }
