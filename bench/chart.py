"""The README's chart."""

from pathlib import Path

from ratios import Ratio

COLOURS = {"samebits": "#1b6ca8", "tuned stock": "#8a8a8a", "torch.compile": "#e0a458"}


def draw_chart(times: dict[str, dict[str, Ratio]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    # Text stays text, and equal figures give an equal file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "samebits"})
    figure = Figure(figsize=(7.5, 1.1 + 0.4 * len(times)), layout="constrained")
    axes = figure.subplots()
    for series, (label, colour) in enumerate(COLOURS.items()):
        ratios = [ways[label] for ways in times.values() if label in ways]
        spread = [[r.median - r.low for r in ratios], [r.high - r.median for r in ratios]]
        places = [i + 0.27 * (series - 1) for i, ways in enumerate(times.values()) if label in ways]
        medians = [r.median for r in ratios]
        style = {"elinewidth": 0.6}
        axes.barh(places, medians, 0.27, xerr=spread, error_kw=style, color=colour, label=label)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(times)), [name.replace("_", " ") for name in times])
    axes.set_ylim(len(times) - 0.4, -0.6)
    axes.set_xlabel("Step time over stock PyTorch's non-deterministic default (shorter is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
