"""Surveys and compares whole recordings, with all their ranks."""

import os
from typing import Any

from samebits._tools import DIFFERENT, SAME, UNKNOWN, ToolError, _trace
from samebits._watch.plan import parts_of

Json = dict[str, Any]
OUTCOMES = {SAME: "same", DIFFERENT: "different", UNKNOWN: "unknown"}


def _chains(path: str) -> dict[str, list[bytes]]:
    parts = parts_of(path) or {"": [path]}  # the reader says what is wrong with it
    return {part: list(map(os.fsencode, files)) for part, files in parts.items()}


def surveys(path: str) -> list[Json]:
    try:
        return [_trace.survey(chain) for chain in _chains(path).values()]
    except _trace.Unreadable as error:
        raise ToolError(str(error)) from None


def compare(first: str, second: str) -> Json:
    """The result for the part that differs earliest, or else for the one that says most."""
    chains = _chains(first), _chains(second)
    results: list[Json] = []
    try:
        for part in sorted(chains[0].keys() | chains[1].keys()):
            result = _compare_part(part, *chains)
            if result is not None:
                results.append(result | {"part": _name_of(part, result["runs"][0])})
    except _trace.Unreadable as error:
        raise ToolError(str(error)) from None
    # A launcher's own process has nothing to compare.
    results = [r for r in results if any(map(_has_work, r["runs"]))] or results
    if not results:
        raise ToolError("the two recordings have no process in common")
    chosen = min(results, key=_urgency)
    if _rank_of(chosen["runs"][0]) and sum(map(_only_spread, results)) > 1 and _only_spread(chosen):
        remark = "The ranks share this difference, and the recordings do not show which began it."
        chosen = chosen | {"part": "", "remarks": [*chosen["remarks"], remark]}
    return {"outcome": OUTCOMES[chosen["status"]], **chosen}


def _compare_part(
    part: str, first: dict[str, list[bytes]], second: dict[str, list[bytes]]
) -> Json | None:
    if part in first and part in second:
        return _trace.compare(first[part], second[part])
    chain = (first | second)[part]
    if _has_work(_trace.survey(chain)):
        raise ToolError(f"{os.fsdecode(chain[0])} has no counterpart in the other recording")
    return None


def _has_work(run: Json) -> bool:
    return bool(run["ops"] or run["steps"])


def _rank_of(run: Json) -> str:
    return next((note["subject"] for note in run["notes"] if note["kind"] == "rank"), "")


def _name_of(part: str, run: Json) -> str:
    return f"rank{_rank_of(run)}" if _rank_of(run) else part.lstrip(".")


def _only_spread(result: Json) -> bool:
    """One rank's fault reaches the others' values through a collective, and all their weights."""
    return bool(result["cause"]) and result["cause"]["kind"] in ("received", "weights")


def _urgency(result: Json) -> tuple[int, ...]:
    order = [DIFFERENT, UNKNOWN, SAME].index(result["status"])
    cause = result["cause"] or {"kind": ""}
    return (
        order,
        cause["kind"] == "received",
        result["equal_steps"] if order == 0 else 0,
        _only_spread(result),
        cause["kind"] == "data",  # which may have come from another process by other ways
        -result["runs"][0]["ops"],
    )


def warnings_in(runs: list[Json]) -> list[str]:
    notes = (note for run in runs for note in run["notes"] if note["kind"] == "training-mode")
    return list(
        dict.fromkeys(
            f"{note['subject']} ran in training mode under no_grad at {note['line']}, so the same "
            "input can give another output. Call model.eval() first."
            for note in notes
        )
    )


def library_mismatches(runs: list[Json]) -> list[str]:
    """A remark, if the two runs differ in what the pins of other libraries cannot carry across."""
    first, second = (
        dict(note["subject"].split(" ", 1) for note in run["notes"] if note["kind"] == "library")
        | {"the architecture": run["settings"].get("architecture")}
        for run in runs
    )
    changed = [
        f"{name} is {version} and {second[name]}"
        for name, version in first.items()
        if version and second.get(name) not in (version, None)
    ]
    return [f"Work outside PyTorch may differ, since {'; '.join(changed)}."] if changed else []
