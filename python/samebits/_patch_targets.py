"""Finds what _patch_list.py names, in the libraries that are loaded."""

from __future__ import annotations

import sys

from samebits._patch_list import PATCHES, RECORDING


def find_owner(owner: str) -> object:
    """None if it is not there. A submodule counts, though its package may hide it."""
    name, _, path = owner.partition(":")
    found: object = sys.modules.get(name)
    for part in filter(None, path.split(".")):
        name += f".{part}"
        found = sys.modules.get(name) or getattr(found, part, None)
    return found


def check_targets(module: str, recording: bool) -> None:
    """Raises RuntimeError if the module, which is loaded, lacks something that we must patch."""
    for patch in (patch for group in PATCHES.values() for patch in group):
        if patch.how == RECORDING and not recording:
            continue
        for owner, names in patch.targets.items():
            if owner.partition(":")[0] != module:
                continue
            for name in names.split():
                if name[-1] not in "?*" and not _has(find_owner(owner), name):
                    raise RuntimeError(_complaint(owner, name, patch.reason))


def _has(owner: object, name: str) -> bool:
    return owner is not None and hasattr(owner, name)


def _complaint(owner: str, name: str, reason: str) -> str:
    target = f"{owner.replace(':', '.')}.{name}"
    library = target.partition(".")[0]
    if library in sys.stdlib_module_names:
        library, version = "Python", sys.version.split()[0]
    else:
        version = getattr(sys.modules.get(library), "__version__", "here")
    return (
        f"samebits patches `{target}` to {reason}, but {library} {version} does not have it. "
        f"Upgrade samebits, or use an earlier version of {library}."
    )
