"""Changes to other modules and to the environment, kept so that they can be undone.

Each target must be declared in _patch_list.py.
"""

from __future__ import annotations

import os
import sys

from samebits._imports import ImportWatcher
from samebits._patch_targets import check_targets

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
            if hasattr(stock, name):
                setattr(ours, name, getattr(stock, name))
        vars(ours)["__wrapped__"] = stock
        return ours

    return decorate


class Builtin:
    """Stands in for a built-in of `os`. A function would become a method where a class holds it."""

    def __init__(self, stock: Callable[..., Any], ours: Callable[..., Any]) -> None:
        self._ours = ours
        wraps(stock)(self)
        self.__module__ = "os"  # where pickle finds us, and not the stock one

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._ours(*args, **kwargs)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


class Patches:
    def __init__(self, recording: bool = False) -> None:
        self._recording = recording
        self._checked: set[str] = set()
        self._undo: list[Callable[[], object]] = []
        self._older_modules = set(sys.modules)
        self._bound_earlier: list[tuple[Any, Any]] = []
        watcher = ImportWatcher()
        sys.meta_path.insert(0, watcher)
        self.on_undo(lambda: sys.meta_path.remove(watcher) if watcher in sys.meta_path else None)
        self.when_imported_unchecked = watcher.when_imported

    def when_imported(self, module: str, action: Callable[[], None]) -> None:
        def check_and_act() -> None:
            self.check(module)
            action()

        self.when_imported_unchecked(module, check_and_act)

    def check(self, module: str) -> None:
        if module not in self._checked and sys.modules.get(module) is not None:
            check_targets(module, self._recording)
            self._checked.add(module)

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

    def rebind(self, pairs: list[tuple[Any, Any]], homes: list[Any]) -> None:
        """Replaces objects in their home modules, and with `rebind_aliases` elsewhere."""
        self._swap_all(pairs, [vars(home) for home in homes])
        if homes[0].__name__ in self._older_modules:
            self._bound_earlier += pairs

    def rebind_aliases(self, also: Patches | None = None) -> None:
        """Names that were bound before we started. One search of the heap finds them all."""
        groups = [group for group in (self, also) if group is not None and group._bound_earlier]
        if groups:
            found = _namespaces_holding([stock for g in groups for stock, _ in g._bound_earlier])
            for group in groups:
                group._swap_all(group._bound_earlier, found)
                group._bound_earlier = []

    def _swap_all(self, pairs: list[tuple[Any, Any]], namespaces: list[dict[Any, Any]]) -> None:
        replacements = {id(stock): ours for stock, ours in pairs}
        for namespace in namespaces:
            for name, value in list(namespace.items()):
                if id(value) in replacements and name != "__wrapped__":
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

    holders = gc.get_referrers(*values, sys.modules)
    # The collector does not list what was frozen, and any freeze includes the namespace of `sys`.
    if not any(holder is vars(sys) for holder in holders):
        holders += sys.modules.values()
    found = (h if type(h) is dict else instance_namespace(h) for h in holders)
    spared = vars(sys.modules["posix"])  # the import system lists folders through it
    ids = set(map(id, values))
    holding = (d for d in found if d and not ids.isdisjoint(map(id, tuple(d.values()))))
    return [d for d in holding if d is not spared and not ("__module__" in d and "__doc__" in d)]


def instance_namespace(holder: object) -> dict[Any, Any] | None:
    """Without running the object's own `__getattr__`."""
    try:
        namespace = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return None
    return namespace if type(namespace) is dict else None
