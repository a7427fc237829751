"""Draw the results as SVG: a panel for each workload, a line for each variant."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from catalog import VARIANTS
from report import Result, Round, median_round

# These stay distinct to colour-blind readers.  Each time they run out, the marker changes.
COLOURS = ("#777777", "#e69f00", "#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000")
MARKERS = "os^"
COLUMNS = 3
WIDTH, PANEL_HEIGHT, LINE_HEIGHT = 10.0, 2.5, 0.22  # inches


def panel(
    axes: Axes,
    results: Sequence[Result],
    value_of: Callable[[Round], float],
    log: bool,
    variants: list[str],
) -> None:
    for name in results[0].rounds:
        lap, colour = divmod(variants.index(name), len(COLOURS))
        axes.plot(
            [value_of(median_round(result.rounds[name])) for result in results],
            color=COLOURS[colour],
            marker=MARKERS[lap % len(MARKERS)],
            label=VARIANTS[name].description,
        )
    axes.set_title(results[0].workload)
    axes.set_xlabel("clients")
    axes.set_xticks(range(len(results)), [str(result.clients) for result in results])
    if log:
        # From one power of ten to another, so that there are always two labels.
        axes.set_yscale("log")
        low, high = (math.log10(limit) for limit in axes.get_ylim())
        axes.set_ylim(10 ** math.floor(low), 10 ** math.ceil(high))
    else:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y", color="#dddddd")


def chart(
    results: Sequence[Result], title: str, value_of: Callable[[Round], float], log: bool
) -> Figure:
    workloads = list(dict.fromkeys(result.workload for result in results))
    variants = list(dict.fromkeys(name for result in results for name in result.rounds))
    rows, columns = math.ceil(len(workloads) / COLUMNS), min(len(workloads), COLUMNS)
    key_height = LINE_HEIGHT * (2 + math.ceil(len(variants) / 2))
    heights = [key_height, *[PANEL_HEIGHT] * rows]
    figure = Figure(figsize=(WIDTH, sum(heights)), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    grid = figure.add_gridspec(1 + rows, columns, height_ratios=heights)
    for number, workload in enumerate(workloads):
        axes = figure.add_subplot(grid[columns + number])
        panel(
            axes,
            [result for result in results if result.workload == workload],
            value_of,
            log,
            variants,
        )
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    key = figure.add_subplot(grid[0, :])
    key.set_axis_off()
    key.legend(handles=list(lines.values()), loc="center", ncols=2, frameon=False)
    return figure


def write(results: Sequence[Result], beside: Path, medium: str | None) -> list[str]:
    """Write both charts beside the JSON file, and return their names."""
    note = ", with emulated persistent memory" if medium == "emulated" else ""
    figures = {
        "throughput": chart(
            results, f"Commits a second{note}", lambda r: r.commits_per_second, False
        ),
        "latency": chart(results, f"p99 latency in microseconds{note}", lambda r: r.p99_us, True),
    }
    names = [f"{beside.stem}-{kind}.svg" for kind in figures]
    # Words stay text, and do not become outlines.
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        for name, figure in zip(names, figures.values()):
            figure.savefig(beside.with_name(name))
    return names
