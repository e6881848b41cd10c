"""Checks that each #include in src/ points down the layers. Prints those that do not."""

import re
import sys
from pathlib import Path

# A folder may include itself, and any on a later line. Those on one line do not see each other.
LAYERS = (
    ("torch",),  # api.cc alone
    ("torch/python",),
    ("torch/distributed",),
    ("torch/dispatch",),
    ("torch/record",),
    ("torch/ops",),
    ("torch/gpu",),
    ("torch/session",),
    ("torch/support",),
    ("composite", "libm"),
    ("cpu", "cuda"),
    ("trace",),
    ("spec", "platform"),
)
DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
ENTRY_FILES = ("torch/api.cc", "torch/CMakeLists.txt")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')
PYTORCH_HEADERS = ("ATen/", "c10/", "torch/")


def layer_of(path: Path) -> str | None:
    return next((str(folder) for folder in path.parents if str(folder) in DEPTHS), None)


def fault_in(source: Path, file: Path, layer: str, header: str) -> str | None:
    found = next((f / header for f in (file.parent, source) if (f / header).is_file()), None)
    if found is None:
        sees_pytorch = header.startswith(PYTORCH_HEADERS) and not layer.startswith("torch")
        return "only src/torch may see PyTorch" if sees_pytorch else None
    if not found.resolve().is_relative_to(source):
        return "it is outside src"
    other = layer_of(found.resolve().relative_to(source))
    if other is None or other == layer or DEPTHS[other] > DEPTHS[layer]:
        return None
    return f"{other} is not below {layer}"


def faults(source: Path) -> list[str]:
    found = []
    for file in sorted(path for path in source.rglob("*") if path.is_file()):
        name = file.relative_to(source)
        layer = layer_of(name)
        if layer is None or (layer == "torch" and str(name) not in ENTRY_FILES):
            if name != Path("CMakeLists.txt"):
                found.append(f"src/{name}: belongs in one of the folders of tools/check_layers.py")
            continue
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if (match := INCLUDE.match(line)) and (why := fault_in(source, file, layer, match[2])):
                found.append(f"src/{name}:{number}: includes {match[2]}, but {why}")
    return found


def main(root: Path) -> int:
    found = faults(root.resolve() / "src")
    print(*found or ["layers: every include points down"], sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
