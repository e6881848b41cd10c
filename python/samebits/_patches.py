"""Changes to other modules and to the environment, kept so that they can be undone."""

from __future__ import annotations

import os
import sys

from samebits._imports import ImportWatcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        watcher = ImportWatcher()
        sys.meta_path.insert(0, watcher)
        self.on_undo(lambda: sys.meta_path.remove(watcher) if watcher in sys.meta_path else None)
        self.when_imported = watcher.when_imported

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def replace(self, owner: object, name: str, value: object) -> None:
        original = vars(owner)[name]
        setattr(owner, name, value)
        self.on_undo(lambda: setattr(owner, name, original))

    def export(self, name: str, value: str) -> None:
        original = os.environ.get(name)
        os.environ[name] = value
        if original is None:
            self.on_undo(lambda: os.environ.pop(name, None))
        else:
            self.on_undo(lambda: os.environ.update({name: original}))

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()
