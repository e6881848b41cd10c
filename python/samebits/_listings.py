"""Sorts directory listings. `os.walk`, `glob` and `pathlib` get theirs from these two functions."""

from __future__ import annotations

import os
import sys

from samebits._patches import Builtin, Patches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Entries:
    """Stands in for the iterator that os.scandir returns."""

    def __init__(self, entries: list[Any]) -> None:
        self._rest = iter(entries)

    def __iter__(self) -> Entries:
        return self

    def __next__(self) -> Any:
        return next(self._rest)

    def __enter__(self) -> Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._rest = iter(())


def _sorted_entries(entries: Any) -> Entries:
    with entries:
        return Entries(sorted(entries, key=lambda entry: os.fsencode(entry.name)))


def sort_listings(patches: Patches) -> None:
    replace_listings(patches, lambda names: sorted(names, key=os.fsencode), _sorted_entries)


def replace_listings(
    patches: Patches, names: Callable[[Any], Any], entries: Callable[[Any], Any]
) -> None:
    """Passes the results of os.listdir and os.scandir through the two functions."""

    def ordered(listing: Callable[..., Any], order: Callable[[Any], Any]) -> tuple[Any, Any]:
        return listing, Builtin(listing, lambda *args, **kwargs: order(listing(*args, **kwargs)))

    pairs = [ordered(os.listdir, names), ordered(os.scandir, entries)]
    for stock, ours in pairs:
        # shutil.rmtree guards against symlink attacks only if this set has the function.
        if stock in os.supports_fd:
            os.supports_fd.add(ours)
            patches.on_undo(lambda ours=ours: os.supports_fd.discard(ours))  # type: ignore[misc]
    patches.rebind(pairs, [os])
    # Python 3.10 and 3.13 keep the functions in classes of their own.
    for module, name in (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber")):
        holder = getattr(sys.modules.get(module), name, object)
        for stock, ours in pairs:
            if getattr(holder, function := stock.__name__, None) is stock:
                patches.replace(holder, function, ours)
