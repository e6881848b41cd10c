"""What the training frameworks share: samebits's part of a checkpoint, and its report."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from samebits._location import user_line
from samebits._session import loader_positions
from samebits._torch import _native
from samebits._torch.positions import Positions
from samebits._torch.saved_state import check_state, load_state, save_state

Record = dict[str, Any]


def positions() -> Positions:
    return loader_positions("a checkpoint")


def capture(processes: int, **progress: Any) -> Record:
    """The framework knows its loaders, so it saves their positions itself, in `progress`."""
    return {"state": save_state(None), "processes": processes, **progress}


def accept(framework: str, record: Record | None, processes: int) -> Record | None:
    """The record, if the run can resume exactly from it. Otherwise the verdict says why not."""
    if (cause := _obstacle_in(record, processes)) is None:
        return record
    report_inexact(framework, cause)
    return None


def _obstacle_in(record: Record | None, processes: int) -> str | None:
    if record is None:
        return "its checkpoint has no samebits state"
    try:
        check_state(record.get("state"))
    except ValueError as error:
        return str(error).partition(": ")[2]
    if record["processes"] != processes:
        return f"its checkpoint is from {record['processes']} processes"
    return None


def restore_streams(record: Record) -> None:
    load_state(record["state"], None)


def report_inexact(framework: str, cause: str) -> None:
    """Never raises, since the run goes on as it would without samebits."""
    reason = f"resumed with other bits than an uninterrupted run, since {cause}"
    _native.lower_verdict(framework, reason, "unverified", user_line())


def _path(folder: str | os.PathLike[str], rank: int) -> Path:
    return Path(folder, f"samebits_state_{rank}.json")


def write_record(folder: str | os.PathLike[str], rank: int, record: Record) -> None:
    """Whole or not at all, should the process be killed."""
    path = _path(folder, rank)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".unfinished")
    unfinished.write_text(json.dumps(record), encoding="utf-8")
    unfinished.replace(path)


def read_record(folder: str | os.PathLike[str], rank: int) -> Record | None:
    try:
        record = json.loads(_path(folder, rank).read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
