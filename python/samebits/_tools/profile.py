"""samebits profile"""

import collections
import os
import tempfile
from argparse import Namespace

from samebits._tools import SAME, UNKNOWN, ToolError, terminal
from samebits._tools.launching import launch
from samebits._tools.recordings import Json, surveys
from samebits._watch.plan import Plan, parts_of

_MODES = ("stock", "deterministic", "samebits")
_ROWS = 15


def _measure(mode: str, options: Namespace, folder: str) -> Json:
    """Milliseconds in ops for each step after the first, in the busiest process."""
    path = os.path.join(folder, mode)
    plan = Plan(
        path,
        timed=True,
        steps=options.steps,
        stock=mode != "samebits",
        deterministic=mode == "deterministic",
    )
    done = launch(options.target, options.settings, plan)
    if done.status != 0:
        return {"failure": done.failure()}
    if not parts_of(path):
        raise ToolError("the target never imported PyTorch, or ran Python with -E, -I or -S")
    run = max(surveys(path), key=lambda run: sum(time["nanoseconds"] for time in run["times"]))
    steps = max(len(run["steps"]) - 1, 1)
    totals: dict[str, dict[str, float]] = {
        key: collections.defaultdict(float) for key in ("module", "op")
    }
    for time in run["times"]:
        for key, table in totals.items():
            table[time[key] or "(outside modules)"] += time["nanoseconds"] / 1e6 / steps
    return {"steps": steps, "total": sum(totals["op"].values()), **totals}


def _show(key: str, results: dict[str, Json]) -> None:
    tables = [results[mode].get(key, {}) for mode in _MODES]
    names = sorted(set().union(*tables), key=lambda name: -max(t.get(name, 0) for t in tables))
    rows = [
        (name, *(f"{t[name]:.3f}" if name in t else "-" for t in tables)) for name in names[:_ROWS]
    ]
    if rest := names[_ROWS:]:
        rows.append(
            (
                f"{len(rest)} others",
                *(f"{sum(t.get(n, 0) for n in rest):.3f}" if t else "-" for t in tables),
            )
        )
    rows.append(
        (
            "total",
            *(f"{results[m]['total']:.3f}" if "total" in results[m] else "raised" for m in _MODES),
        )
    )
    terminal.show_table(f"Milliseconds a step, by {key}", (key.title(), *_MODES), rows)


def main(options: Namespace) -> int:
    results = {}
    with tempfile.TemporaryDirectory() as folder, terminal.progress(len(_MODES)) as begin:
        for mode in _MODES:
            begin(mode)
            results[mode] = _measure(mode, options, folder)
    if options.json:
        terminal.show_json(results)
    else:
        for key in ("module", "op"):
            _show(key, results)
        for mode, result in results.items():
            if "failure" in result:
                terminal.say(result["failure"], mode)
    # That PyTorch's deterministic mode refuses a script is an answer.
    return UNKNOWN if "failure" in results["stock"] or "failure" in results["samebits"] else SAME
