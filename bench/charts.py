"""Draw the results as SVG: a panel for each workload, a line for each variant."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path

from catalog import VARIANTS
from report import Result, Round, median_round

COLOURS = ("#777777", "#e69f00", "#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000")
COLUMNS = 3
WIDTH, HEIGHT = 290, 215  # of a panel, margins included
LEFT, TOP, PLOT_WIDTH, PLOT_HEIGHT = 55, 28, 215, 145
LINE = 17


def text(x: float, y: float, words: str, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def short(value: float) -> str:
    return f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"


def panel(results: Sequence[Result], value_of: Callable[[Round], float], log: bool) -> list[str]:
    values = {
        name: [value_of(median_round(result.rounds[name])) for result in results]
        for name in results[0].rounds
    }
    low, high = min(map(min, values.values())), max(map(max, values.values()))
    if log:
        powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
        ticks = [10.0**power for power in powers]
    else:
        unit = 10.0 ** math.floor(math.log10(high / 4))
        step = next(unit * n for n in (1, 2, 5, 10) if unit * n * 4 >= high)
        ticks = [step * n for n in range(math.ceil(high / step) + 1)]
    scale: Callable[[float], float] = math.log10 if log else float

    def y(value: float) -> float:
        share = (scale(value) - scale(ticks[0])) / (scale(ticks[-1]) - scale(ticks[0]))
        return TOP + PLOT_HEIGHT * (1 - share)

    xs = [LEFT + PLOT_WIDTH * (i + 0.5) / len(results) for i in range(len(results))]
    parts = [text(LEFT, TOP - 10, results[0].workload, more=' font-weight="bold"')]
    for tick in ticks:
        parts.append(f'<path d="M{LEFT} {y(tick):.0f}h{PLOT_WIDTH}" stroke="#ddd"/>')
        parts.append(text(LEFT - 5, y(tick) + 4, short(tick), "end"))
    parts += [
        text(x, TOP + PLOT_HEIGHT + 15, str(r.clients), "middle") for x, r in zip(xs, results)
    ]
    parts.append(text(LEFT + PLOT_WIDTH / 2, TOP + PLOT_HEIGHT + 30, "clients", "middle"))
    for number, series in enumerate(values.values()):
        colour = COLOURS[number % len(COLOURS)]
        points = " ".join(f"{x:.0f},{y(value):.0f}" for x, value in zip(xs, series))
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts += [
            f'<circle cx="{x:.0f}" cy="{y(value):.0f}" r="3" fill="{colour}"/>'
            for x, value in zip(xs, series)
        ]
    return parts


def chart(
    results: Sequence[Result], title: str, value_of: Callable[[Round], float], log: bool
) -> str:
    workloads = list(dict.fromkeys(result.workload for result in results))
    parts = [text(10, 20, title, more=' font-size="14" font-weight="bold"')]
    for number, name in enumerate(results[0].rounds):
        x, y = 10 + number % COLUMNS * WIDTH, 42 + number // COLUMNS * LINE
        colour = COLOURS[number % len(COLOURS)]
        parts.append(f'<path d="M{x} {y - 4}h18" stroke="{colour}" stroke-width="3"/>')
        parts.append(text(x + 24, y, VARIANTS[name].description))
    top = 34 + math.ceil(len(results[0].rounds) / COLUMNS) * LINE
    for number, workload in enumerate(workloads):
        x, y = number % COLUMNS * WIDTH, top + number // COLUMNS * HEIGHT
        mine = [result for result in results if result.workload == workload]
        parts += [f'<g transform="translate({x} {y})">', *panel(mine, value_of, log), "</g>"]
    height = top + math.ceil(len(workloads) / COLUMNS) * HEIGHT
    return "\n".join(
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{COLUMNS * WIDTH}" height="{height}"'
            ' font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        )
    )


def write(results: Sequence[Result], beside: Path, medium: str) -> list[str]:
    """Write both charts beside the JSON file, and return their names."""
    note = ", with emulated persistent memory" if medium == "emulated" else ""
    drawings = {
        "throughput": chart(
            results, f"Commits a second{note}", lambda r: r.commits_per_second, False
        ),
        "latency": chart(results, f"p99 latency in microseconds{note}", lambda r: r.p99_us, True),
    }
    names = [f"{beside.stem}-{kind}.svg" for kind in drawings]
    for name, drawing in zip(names, drawings.values()):
        beside.with_name(name).write_text(drawing)
    return names
