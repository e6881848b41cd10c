"""Prints docs/patches.md, from samebits's list of patches."""

from samebits._patch_list import IN_PLACE, KEPT, PATCHES, RECORDING, Patch

INTRODUCTION = """\
# What is patched

`samebits run` and `samebits.enable()` patch each library as your script imports it, and
`samebits.disable()` puts it back:

```python
stock = threading.Thread.start
samebits.enable()
samebits.disable()
assert threading.Thread.start is stock
```

`enable()` also replaces names that modules and objects bound earlier, such as
`from random import random`. It cannot reach local variables, class attributes, or instances that
`gc.freeze()` has hidden. If a library's new version has moved something that is listed here,
samebits stops with an error that names it.

`python tools/list_patches.py > docs/patches.md` writes this page.
"""
CONCLUSION = """\
## The process

| Changed | To |
|---|---|
| `sys.meta_path` | patch each library when it is imported, and no sooner |
| a fork handler | give a forked child its own stream |
| a global optimizer hook | find the weights for the line at exit |
| TorchScript's executor | run scripted code op by op |
| glibc's two `malloc` thresholds | [keep freed memory](performance.md#memory); after `disable()` \
they stay where glibc would settle |
| the variables of OpenBLAS, OpenCV and Numba | [pin them](libraries.md#pins) |
| `PYTHONPATH`, `PYTHONHASHSEED`, `SAMEBITS_*` | start samebits in children, through a \
`sitecustomize` that then runs yours |
"""
REMARKS = {
    IN_PLACE: " (the objects stay the same)",
    KEPT: " (`disable()` leaves these)",
    RECORDING: " (only while recording)",
}


def row(patch: Patch) -> str:
    def spelled(name: str) -> str:
        return "its other functions" if name == "*" else f"`{name.rstrip('?')}`"

    targets = "<br>".join(
        f"`{owner.replace(':', '.')}`"
        + ("" if names == "*" else ": " + ", ".join(map(spelled, names.split())))
        for owner, names in patch.targets.items()
    )
    return f"| {targets} | {patch.reason}{REMARKS.get(patch.how, '')} |"


def main() -> None:
    print(INTRODUCTION)
    for title, patches in PATCHES.items():
        print(f"## {title}\n\n| Patched | To |\n|---|---|", *map(row, patches), "", sep="\n")
    print(CONCLUSION, end="")


if __name__ == "__main__":
    main()
