"""Runs code just after a module is imported, so that nothing is imported for our sake."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class ImportWatcher:
    """A finder for sys.meta_path that leaves the finding to the others."""

    def __init__(self) -> None:
        self._actions: dict[str, list[Callable[[], None]]] = {}
        self._searching: set[str] = set()

    def when_imported(self, name: str, action: Callable[[], None]) -> None:
        # None in a module's place makes its import fail, until the script takes that out.
        if sys.modules.get(name) is not None:
            action()
        else:
            self._actions.setdefault(name, []).append(action)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another finder may delegate to all the others too.
        if name not in self._actions or name in self._searching:
            return None
        self._searching.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec = next(filter(None, specs), None)
        finally:
            self._searching.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _NotifyingLoader(spec, self._notify)  # type: ignore[assignment]
        return spec

    def _notify(self, name: str) -> None:
        for action in self._actions.pop(name, []):
            action()


class _NotifyingLoader:
    def __init__(self, spec: ModuleSpec, notify: Callable[[str], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._notify = notify

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._notify(self._spec.name)
