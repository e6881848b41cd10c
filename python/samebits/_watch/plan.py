"""What to watch, and which file belongs to which process."""

import dataclasses
import json
import os
import re

from samebits._settings import WATCH_VARIABLE


@dataclasses.dataclass(frozen=True)
class Plan:
    record: str = ""
    expect: str = ""
    light: bool = False
    timed: bool = False
    steps: int = 0  # ends the process after so many
    stock: bool = False
    deterministic: bool = False  # PyTorch's own mode
    other_workers: bool = False  # two where the script has none, and none where it has some
    # Set by processes, for their children.
    part: str = ""
    rank: str = ""
    part_begun: bool = False

    def variables(self) -> dict[str, str]:
        return {WATCH_VARIABLE: json.dumps(dataclasses.asdict(self))}

    @classmethod
    def inherited(cls) -> "Plan":
        return cls(**json.loads(os.environ[WATCH_VARIABLE])).for_this_rank()

    def for_this_rank(self) -> "Plan":
        rank = os.environ.get("RANK", "")
        if not rank.isdigit() or rank == self.rank:
            return self
        return dataclasses.replace(self, part=f".rank{rank}", rank=rank, part_begun=False)


def claim_file(path: str) -> tuple[str, int]:
    """Creates `path`, or the first free `path.nextN` for a process that follows another."""
    name, turn = path, 0
    while True:
        try:
            return name, os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            turn += 1
            name = f"{path}.next{turn}"


def parts_of(path: str) -> dict[str, list[str]]:
    """The files of a recording, by part: "" for the main process, ".rank0" and so on."""
    folder, base = os.path.split(path)
    pattern = re.compile(re.escape(base) + r"((?:\.rank\d+|\.process[\d-]+)*)(?:\.next(\d+))?")
    names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    found = sorted((m[1], int(m[2] or 0), m[0]) for m in map(pattern.fullmatch, names) if m)
    parts: dict[str, list[str]] = {}
    for part, _, name in found:
        parts.setdefault(part, []).append(os.path.join(folder, name))
    return parts
