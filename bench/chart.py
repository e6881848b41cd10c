"""The README's chart."""

from pathlib import Path

from ratios import Ratio

SERIES = (("samebits", "#1b6ca8", -0.2), ("PyTorch's deterministic mode", "#c9c9c9", 0.2))


def draw_chart(times: dict[str, tuple[Ratio, Ratio]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    # Text stays text, and equal figures give an equal file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "samebits"})
    figure = Figure(figsize=(7.5, 1.1 + 0.3 * len(times)), layout="constrained")
    axes = figure.subplots()
    for series, (label, colour, shift) in enumerate(SERIES):
        ratios = [pair[series] for pair in times.values()]
        spread = [[r.median - r.low for r in ratios], [r.high - r.median for r in ratios]]
        places = [row + shift for row in range(len(ratios))]
        medians = [r.median for r in ratios]
        style = {"elinewidth": 0.6}
        axes.barh(places, medians, 0.4, xerr=spread, error_kw=style, color=colour, label=label)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(times)), [name.replace("_", " ") for name in times])
    axes.set_ylim(len(times) - 0.4, -0.6)
    axes.set_xlabel("Step time over PyTorch's non-deterministic default (shorter is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
