"""samebits seeds"""

import math
import os
import re
import tempfile
from argparse import Namespace
from collections.abc import Callable

from samebits._settings import Settings
from samebits._tools import DIFFERENT, SAME, UNKNOWN, ToolError, terminal
from samebits._tools.intervals import summarise
from samebits._tools.launching import launch
from samebits._tools.recordings import OUTCOMES, Json, surveys
from samebits._watch.plan import Plan, parts_of

_NUMBER = r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\b(?:nan|inf)\b"
_PLOT_WIDTH = 50


def _pattern(metric: str | None) -> re.Pattern[str]:
    """A plain word stands for the first number after it."""
    if metric is None:
        return re.compile(f"({_NUMBER})")
    if re.fullmatch(r"[\w /@-]+", metric):
        return re.compile(rf"(?<!\w){re.escape(metric)}\W*?({_NUMBER})")
    try:
        pattern = re.compile(metric)
    except re.error as error:
        raise ToolError(f"--metric is not a regular expression: {error}") from None
    if pattern.groups != 1:
        raise ToolError("--metric must be a name, or a regular expression with one group")
    return pattern


def _run_seed(command: list[str], stock: bool, seed: int, options: Namespace) -> tuple[float, str]:
    """The metric, and the fingerprints of the last weights."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "run")
        words = [word.replace("{seed}", str(seed)) for word in command]
        settings = Settings(seed, options.settings.level, options.settings.strict, "--seed")
        done = launch(words, settings, Plan(path, light=True, stock=stock))
        if done.status != 0:
            raise ToolError(f"seed {seed} failed: {done.failure()}")
        weights = [
            step for run in (surveys(path) if parts_of(path) else []) for step in run["steps"][-1:]
        ]
    found = _pattern(options.metric).findall(done.stdout)
    try:
        value = float(found[-1])
    except (IndexError, ValueError):
        raise ToolError(
            f"seed {seed} printed no number for {options.metric or 'the metric'}; "
            f"its output ended with {done.stdout[-200:]!r}"
        ) from None
    if not math.isfinite(value):
        raise ToolError(f"seed {seed} gave {value}")
    return value, " ".join(weights)


def _sweep(
    label: str, command: list[str], stock: bool, options: Namespace, begin: Callable[[str], None]
) -> Json:
    runs = []
    for seed in options.seeds:
        begin(f"{label}, seed {seed}")
        runs.append(_run_seed(command, stock, seed, options))
    values = [value for value, _ in runs]
    # Without weights to go by, equal values are the only sign.
    ignored = len({weights or value for value, weights in runs}) == 1
    unseeded = stock and not any("{seed}" in word for word in command)
    return {
        "label": label,
        "values": values,
        **summarise(values),
        "ignored_seed": ignored or unseeded,
    }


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


def _show(report: Json) -> None:
    sweeps = report["commands"]
    columns = [[f"{value:.6g}" for value in sweep["values"]] for sweep in sweeps]
    headings = ("Seed", *(sweep["label"] for sweep in sweeps))
    terminal.show_table("", headings, zip(report["seeds"], *columns, strict=True))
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
    for warning in report["warnings"]:
        terminal.say(warning, "Warning")


def main(options: Namespace) -> int:
    _pattern(options.metric)
    commands = [("A", options.target, options.stock)]
    if options.against:
        commands.append(("B", options.against, options.against_stock))
    with terminal.progress(len(commands) * len(options.seeds)) as begin:
        sweeps = [_sweep(*command, options, begin) for command in commands]
    warnings = [
        f"{sweep['label']} ignored the seed. If it seeds itself, pass {{seed}} in its arguments."
        for sweep in sweeps
        if sweep["ignored_seed"]
    ]
    difference = None
    if options.against:
        difference = summarise([b - a for a, b in zip(*(s["values"] for s in sweeps), strict=True)])
    excludes_zero = difference is not None and not difference["low"] <= 0 <= difference["high"]
    status = UNKNOWN if warnings else DIFFERENT if excludes_zero else SAME
    report = {
        "outcome": OUTCOMES[status],
        "seeds": list(options.seeds),
        "commands": sweeps,
        "difference": difference,
        "warnings": warnings,
    }
    (terminal.show_json if options.json else _show)(report)
    return status
