"""Holds hazards until the process has a verdict to lower, which is once it has loaded PyTorch."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

WARNING = "warning"


class Hazard:
    """`kind` is the cause as `check` names it. `level` is a verdict's, or WARNING."""

    def __init__(self, kind: str, level: str, what: str, reason: str, line: str) -> None:
        self.kind = kind
        self.level = level
        self.what = what
        self.reason = reason
        self.line = line


class _Alarms:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._seen: set[tuple[str, ...]] = set()
        self._waiting: list[Hazard] = []
        self._listener: Callable[[Hazard], None] | None = None

    def sound(self, hazard: Hazard) -> None:
        """Raises what the listener does: under strict mode, its refusal."""
        identity = tuple(vars(hazard).values())
        if identity in self._seen:
            return
        self._seen.add(identity)
        if self._listener is None:
            self._waiting.append(hazard)
        else:
            self._listener(hazard)

    def listen(self, listener: Callable[[Hazard], None]) -> list[Hazard]:
        """Returns those that came before."""
        self._listener = listener
        waiting, self._waiting = self._waiting, []
        return waiting


alarms = _Alarms()
