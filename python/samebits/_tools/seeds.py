"""samebits seeds"""

import os
import sys
import tempfile
from argparse import Namespace
from dataclasses import dataclass, field
from itertools import zip_longest

from samebits._settings import Settings
from samebits._tools import DIFFERENT, SAME, UNKNOWN, ToolError, terminal
from samebits._tools.intervals import summarise
from samebits._tools.launching import launch
from samebits._tools.metric import Metric, Reading, UnreadableError
from samebits._tools.recordings import OUTCOMES, Json, surveys
from samebits._watch.plan import Plan, parts_of

_PLOT_WIDTH = 50


@dataclass
class _Sweep:
    """One command, and what its finished runs gave."""

    label: str
    command: list[str]
    stock: bool
    readings: list[Reading] = field(default_factory=list)
    weights: list[str] = field(default_factory=list)  # the fingerprints of each run's last

    def run(self, seed: int, metric: Metric, options: Namespace) -> None:
        name = f"seed {seed}" if self.label == "A" else f"{self.label}'s seed {seed}"
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "run")
            words = [word.replace("{seed}", str(seed)) for word in self.command]
            settings = Settings(seed, options.settings.level, options.settings.strict, "--seed")
            done = launch(words, settings, Plan(path, light=True, stock=self.stock))
            if done.status != 0:
                raise ToolError(f"{name} failed: {done.failure()}")
            runs = surveys(path) if parts_of(path) else []
        try:
            self.readings.append(metric.read(done.stdout, done.stderr))
        except UnreadableError as error:
            raise ToolError(f"{name} {error}") from None
        self.weights.append(" ".join(step for run in runs for step in run["steps"][-1:]))

    def results(self) -> Json:
        return {
            "label": self.label,
            "values": [reading.value for reading in self.readings],
            "lines": [reading.line for reading in self.readings],
        }

    def summary(self) -> Json:
        results = self.results()
        # Without weights to go by, equal values are the only sign.
        endings = {w or value for w, value in zip(self.weights, results["values"], strict=True)}
        unseeded = self.stock and not any("{seed}" in word for word in self.command)
        ignored = len(endings) == 1 or unseeded
        return {**results, **summarise(results["values"]), "ignored_seed": ignored}


def _unit_warnings(readings: list[Reading]) -> list[str]:
    """A number without a unit fits any, but for a share beside a percentage."""
    by_unit = {reading.unit: reading for reading in readings if reading.unit}
    unitless = [reading for reading in readings if not reading.unit]
    if unitless and "%" in by_unit:
        if by_unit["%"].value > 1 >= max(reading.value for reading in unitless):
            by_unit[""] = unitless[0]
    elif unitless and by_unit.keys() & set("kKMBG"):
        by_unit[""] = unitless[0]
    quotes = " and ".join(f'"{reading.line}"' for reading in by_unit.values())
    return [f"The units differ, in {quotes}. Print the metric in one."] if len(by_unit) > 1 else []


def _plot(sweeps: list[Json]) -> list[tuple[str, str]]:
    marks = [x for sweep in sweeps for x in (*sweep["values"], sweep["low"], sweep["high"])]
    low, high = min(marks), max(marks)

    def column(x: float) -> int:
        return (
            round((x - low) / (high - low) * (_PLOT_WIDTH - 1)) if high > low else _PLOT_WIDTH // 2
        )

    rows = []
    for sweep in sweeps:
        counts = [[column(x) for x in sweep["values"]].count(at) for at in range(_PLOT_WIDTH)]
        rows.append((sweep["label"], "".join(" o23456789"[min(count, 9)] for count in counts)))
        bar = [
            "-" if column(sweep["low"]) <= at <= column(sweep["high"]) else " "
            for at in range(_PLOT_WIDTH)
        ]
        bar[column(sweep["mean"])] = "|"
        rows.append(("  mean, 95%", "".join(bar)))
    ends = f"{low:.4g}", f"{high:.4g}"
    return [*rows, ("", ends[0] + ends[1].rjust(_PLOT_WIDTH - len(ends[0])))]


def _interval(summary: Json) -> str:
    return f"{summary['mean']:.5g}, 95% interval {summary['low']:.5g} to {summary['high']:.5g}"


def _show_runs(report: Json) -> None:
    sweeps = [sweep for sweep in report["commands"] if sweep["values"]]
    headings = ["Seed"]
    columns = [report["seeds"][: len(sweeps[0]["values"])]]
    for sweep in sweeps:
        headings.append(sweep["label"])
        columns.append([f"{value:.6g}" for value in sweep["values"]])
    terminal.show_table("", headings, zip_longest(*columns, fillvalue=""))
    for sweep in sweeps:
        for seed, line in zip(report["seeds"], sweep["lines"], strict=False):
            terminal.say(line, f"{sweep['label']}, seed {seed} printed")
    terminal.say()


def _show(report: Json) -> None:
    sweeps = report["commands"]
    _show_runs(report)
    for label, row in _plot(sweeps):
        terminal.say(f"{label:>12}  {row}")
    terminal.say()
    for sweep in sweeps:
        terminal.say(f"mean {_interval(sweep)}", sweep["label"])
    if report["difference"]:
        terminal.say(_interval(report["difference"]), "B - A, seed by seed")
        answers = {
            "same": "The seed alone can explain it.",
            "different": "It is more than the seed.",
        }
        terminal.say(answers.get(report["outcome"], "Could not tell."), "Answer")
    for note in report["notes"]:
        terminal.say(note, "Note")
    for warning in report["warnings"]:
        terminal.say(warning, "Warning")


def _conclude(sweeps: list[_Sweep], options: Namespace) -> int:
    summaries = [sweep.summary() for sweep in sweeps]
    warnings = [
        f"{summary['label']} ignored the seed. If it seeds itself, pass {{seed}} in its arguments."
        for summary in summaries
        if summary["ignored_seed"]
    ]
    warnings += _unit_warnings([reading for sweep in sweeps for reading in sweep.readings])
    notes = [[reading.note for reading in sweep.readings if reading.note] for sweep in sweeps]
    difference = None
    if options.against:
        pairs = zip(*(summary["values"] for summary in summaries), strict=True)
        difference = summarise([b - a for a, b in pairs])
    excludes_zero = difference is not None and not difference["low"] <= 0 <= difference["high"]
    status = UNKNOWN if warnings else DIFFERENT if excludes_zero else SAME
    report = {
        "outcome": OUTCOMES[status],
        "seeds": list(options.seeds),
        "commands": summaries,
        "difference": difference,
        "warnings": warnings,
        "notes": list(dict.fromkeys(of_sweep[0] for of_sweep in notes if of_sweep)),
    }
    (terminal.show_json if options.json else _show)(report)
    return status


def _give_up(error: str, sweeps: list[_Sweep], options: Namespace) -> None:
    """Runs can take hours, so those that finished are still shown."""
    report = {
        "outcome": OUTCOMES[UNKNOWN],
        "error": error,
        "seeds": list(options.seeds),
        "commands": [sweep.results() for sweep in sweeps],
    }
    if options.json:
        terminal.show_json(report)
    elif sweeps[0].readings:
        _show_runs(report)
    print(f"samebits: {terminal.plain(error)}", file=sys.stderr)


def main(options: Namespace) -> int:
    metric = Metric(options.metric)
    sweeps = [_Sweep("A", options.target, options.stock)]
    if options.against:
        sweeps.append(_Sweep("B", options.against, options.against_stock))
    try:
        with terminal.progress(len(sweeps) * len(options.seeds)) as begin:
            for sweep in sweeps:
                for seed in options.seeds:
                    begin(f"{sweep.label}, seed {seed}")
                    sweep.run(seed, metric, options)
    except (ToolError, OSError) as error:
        _give_up(str(error), sweeps, options)
        return UNKNOWN
    except KeyboardInterrupt:
        _give_up("interrupted", sweeps, options)
        raise
    return _conclude(sweeps, options)
