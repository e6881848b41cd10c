"""samebits check"""

import itertools
import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable

from samebits._tools import DIFFERENT, SAME, UNKNOWN, ToolError, page, terminal
from samebits._tools.launching import launch
from samebits._tools.recordings import OUTCOMES, Json, compare, surveys, warnings_in
from samebits._tools.variations import Variables, Variation, own_variation, usual_variations
from samebits._watch.plan import Plan, parts_of

_WORDS = {"same": "holds", "different": "differs", "unknown": "could not tell"}
_HASH_CAUSE = {
    "kind": "hash-order",
    "what": "The order of a set of strings follows Python's hash seed, which is new in every run. ",
    "fix": "Run the script with `samebits run`, or sort the set.",
}


class _Runs:
    def __init__(self, options: Namespace, folder: str, begin: Callable[[str], None]) -> None:
        self._options = options
        self._folders = (os.path.join(folder, str(number)) for number in itertools.count())
        self._begin = begin
        self._baselines: dict[str, str] = {}

    def baseline(self, variables: Variables) -> str:
        if str(variables) not in self._baselines:
            label = " ".join(map("=".join, variables.items())) or "the usual run"
            self._baselines[str(variables)] = self._record(label, variables)
        return self._baselines[str(variables)]

    def judge(self, variation: Variation) -> Json:
        first = self.baseline(variation.baseline)
        entry = {"name": variation.name, "change": variation.describe()}
        notes = (note["kind"] for run in surveys(first) for note in run["notes"])
        if variation.other_workers and "loader" not in notes:
            return entry | {"outcome": "skipped", "remarks": [], "cause": None}
        try:
            second = self._record(
                f"varying {variation.name}", variation.changed, variation.other_workers
            )
        except ToolError as error:
            return entry | {"outcome": "unknown", "remarks": [str(error)], "cause": None}
        result = compare(first, second)
        shutil.rmtree(os.path.dirname(second))
        return entry | result

    def _record(self, label: str, variables: Variables, other_workers: bool = False) -> str:
        self._begin(label)
        os.mkdir(folder := next(self._folders))
        path, options = os.path.join(folder, "run"), self._options
        plan = Plan(path, steps=options.steps, stock=options.stock, other_workers=other_workers)
        done = launch(options.target, options.settings, plan, variables)
        if done.status != 0:
            raise ToolError(f"{label} failed: {done.failure()}")
        if not parts_of(path):
            raise ToolError(f"{label} never imported PyTorch, or ran Python with -E, -I or -S")
        return path


def _chosen_variations(options: Namespace) -> list[Variation]:
    variations = usual_variations(options.stock)
    try:
        variations += [variation for text in options.vary for variation in own_variation(text)]
    except ValueError as error:
        raise ToolError(str(error)) from None
    names = list(dict.fromkeys(variation.name for variation in variations))
    if unknown := [name for name in options.only if name not in names]:
        raise ToolError(f"there is no variation {unknown[0]!r}; choose from {', '.join(names)}")
    return [variation for variation in variations if variation.name in (options.only or names)]


def _name_hash_order(results: list[Json]) -> None:
    """Only where a plain second run holds is the hash seed to blame."""
    if any(r["name"] == "nothing" and r["cause"] for r in results):
        return
    for result in results:
        if result["name"] == "hash-order" and (cause := result["cause"]):
            cause.update(_HASH_CAUSE, what=_HASH_CAUSE["what"] + cause["what"])


def main(options: Namespace) -> int:
    page.check_destination(options.html)
    variations = _chosen_variations(options)
    total = len(variations) + len({str(variation.baseline) for variation in variations})
    with tempfile.TemporaryDirectory() as folder, terminal.progress(total) as begin:
        runs = _Runs(options, folder, begin)
        results = [runs.judge(variation) for variation in variations]
    _name_hash_order(results)
    outcomes = {result["outcome"] for result in results}
    compared = [result for result in results if "runs" in result]
    status = (
        DIFFERENT
        if "different" in outcomes
        else UNKNOWN
        if "unknown" in outcomes or not compared
        else SAME
    )
    remarks = [
        f"{r['name']}: {remark}"
        for r in results
        for remark in r["remarks"]
        if r["outcome"] == "unknown"
    ]
    remarks += warnings_in([run for result in compared for run in result["runs"]])
    shown = next((result for result in compared if result["cause"]), next(iter(compared), None))
    if shown is not None:
        names = ("First run", f"Second run (varying {shown['name']})")
        page.write_page(options.html, OUTCOMES[status], shown, names, remarks, results)
    if options.json:
        cause = shown and shown["cause"]
        terminal.show_json(
            {"outcome": OUTCOMES[status], "cause": cause, "remarks": remarks, "variations": results}
        )
    else:
        _show(results, remarks, options.html if shown else "")
    return status


def _show(results: list[Json], remarks: list[str], html: str) -> None:
    rows = [
        (r["name"], _WORDS.get(r["outcome"], "skipped: no DataLoader"), r["change"])
        for r in results
    ]
    terminal.show_table("", ("Varying", "Result", "Change"), rows)
    by_cause: dict[tuple[str, str], list[Json]] = {}
    for result in results:
        if result["cause"]:
            by_cause.setdefault((result["cause"]["kind"], result["cause"]["line"]), []).append(
                result
            )
    for group in by_cause.values():
        terminal.say(", ".join(result["name"] for result in group), "Varying")
        terminal.show_cause(group[0]["cause"])
        terminal.say()
    for remark in remarks:
        terminal.say(remark, "Note")
    if html:
        terminal.say(html, "Page")
