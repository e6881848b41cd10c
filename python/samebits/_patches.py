"""Changes to other modules and to the environment, kept so that they can be undone."""

from __future__ import annotations

import os
import sys

from samebits._imports import ImportWatcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

_ABSENT = object()


def wraps(stock: Any) -> Callable[[Function], Function]:
    """As functools.wraps, whose import would slow every child process down."""

    def decorate(ours: Function) -> Function:
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(ours, name, getattr(stock, name, getattr(ours, name)))
        vars(ours)["__wrapped__"] = stock
        return ours

    return decorate


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self._older_modules = set(sys.modules)
        watcher = ImportWatcher()
        sys.meta_path.insert(0, watcher)
        self.on_undo(lambda: sys.meta_path.remove(watcher) if watcher in sys.meta_path else None)
        self.when_imported = watcher.when_imported

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def replace(self, owner: object, name: str, value: object) -> None:
        current = getattr(owner, name)
        original = vars(owner).get(name, _ABSENT) if isinstance(owner, type) else current
        setattr(owner, name, value)
        if original is _ABSENT:  # it was inherited
            self.on_undo(lambda: delattr(owner, name))
        else:
            self.on_undo(lambda: setattr(owner, name, original))

    def rebind(self, pairs: list[tuple[Any, Any]], homes: list[Any], spare: object = None) -> None:
        """Replaces objects in their home modules, and under any name bound to them earlier."""
        replacements = {id(stock): ours for stock, ours in pairs}
        namespaces = [vars(home) for home in homes]
        if homes[0].__name__ in self._older_modules:
            namespaces += _namespaces_holding([stock for stock, _ in pairs])
        for namespace in namespaces:
            if spare is not None and namespace is vars(spare):
                continue
            for name, value in list(namespace.items()):
                if id(value) in replacements:
                    self._swap(namespace, name, value, replacements[id(value)])

    def _swap(self, namespace: dict[Any, Any], name: object, stock: object, ours: object) -> None:
        def put_back() -> None:
            if namespace.get(name) is ours:
                namespace[name] = stock

        namespace[name] = ours
        self.on_undo(put_back)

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


def _namespaces_holding(values: list[object]) -> list[dict[Any, Any]]:
    """Of modules, instances and plain dictionaries. A class's cannot be changed from outside."""
    import gc

    holders = gc.get_referrers(*values)
    if gc.get_freeze_count() > 0:  # the collector no longer lists what was frozen
        holders += sys.modules.values()
    found = (h if type(h) is dict else _instance_namespace(h) for h in holders)
    return [d for d in found if d and not ("__module__" in d and "__doc__" in d)]


def _instance_namespace(holder: object) -> dict[Any, Any] | None:
    try:
        namespace = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return None
    return namespace if type(namespace) is dict else None
