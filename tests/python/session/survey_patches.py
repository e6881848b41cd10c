"""Prints what `enable` and `disable` change in every loaded module and class, as JSON."""

import contextlib
import importlib
import json
import sys
import types

import samebits
from samebits._patch_list import PATCHES
from samebits._patch_targets import find_owner

TARGETS = [item for group in PATCHES.values() for patch in group for item in patch.targets.items()]
ABSENT = object()


def holders():
    modules = [m for name, m in sys.modules.items() if m and not name.startswith("samebits")]
    classes = [v for m in modules for v in vars(m).values() if issubclass(type(v), type)]
    return {id(holder): holder for holder in modules + classes}.values()


def snapshot():
    """Values are held in lists, since `enable` would replace them in a dictionary."""
    return [(holder, {k: [v] for k, v in vars(holder).items()}) for holder in holders()]


def changes(before, owners):
    found = [
        (holder, name, stock.get(name, [ABSENT])[0])
        for holder, stock in before
        for name in {*stock, *vars(holder)}
        if vars(holder).get(name, ABSENT) is not stock.get(name, [ABSENT])[0]
        and not isinstance(vars(holder).get(name), types.ModuleType)
        and name not in ("__slotnames__", "__warningregistry__", "next_id")  # caches and counters
    ]
    # An alias of a listed target, such as `from os import listdir`, follows it.
    listed = {id(stock) for holder, _, stock in found if id(holder) in owners} - {id(ABSENT)}
    return [
        (owners.get(id(holder), repr(holder)), name)
        for holder, name, stock in found
        if id(holder) in owners or id(stock) not in listed
    ]


def main():
    for owner, _ in TARGETS:
        with contextlib.suppress(ImportError):
            importlib.import_module(owner.partition(":")[0])
    owners = {id(find_owner(owner)): owner for owner, _ in TARGETS}
    present = [
        (owner, name.rstrip("?"))
        for owner, names in TARGETS
        for name in names.split()
        if find_owner(owner) is not None and hasattr(find_owner(owner), name.rstrip("?"))
    ]
    before = snapshot()
    samebits.enable()
    enabled = changes(before, owners)
    samebits.disable()
    print(json.dumps({"present": present, "enabled": enabled, "disabled": changes(before, owners)}))


if __name__ == "__main__":
    main()
