"""The figures that nvwal aims for, and the table that sets the measured ones beside them."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import tuning
from catalog import VARIANTS, Suite
from report import quartiles

EARLIER_COMMIT = "2e8bf94"
CRASH = "crash"  # in place of a workload, for what recovery.py measures
STOCK, MOVED, LOCAL, ON_VOLUME = "cloud", "cloud-peer", "cloud-block", "cloud-one"
BASELINE_TITLES = {STOCK: "stock", MOVED: "moved"}
MIXES = ("pgbench", "read-write", "write-only", "checkpoints", "queue")
BULK_LOADS = ("copy", "restore")

# By the field of a Round or a Start: its title, and the factor that gives the title's unit.
MEASURES = {
    "commits_per_second": ("commits/s", 1),
    "p99_us": ("p99, ms", 1e-3),
    "p999_us": ("p99.9, ms", 1e-3),
    "slowest_us": ("slowest, ms", 1e-3),
    "undrained_p90_us": ("age p90, ms", 1e-3),
    "volume_writes_per_second": ("volume writes/s", 1),
    "volume_megabytes_per_second": ("volume MB/s", 1),
    "crash_ready_seconds": ("until ready, s", 1),
}


@dataclass(frozen=True)
class Figure:
    """The median of a measure's paired ratios, or with no baseline, of the measure itself."""

    workload: str
    variant: str
    baseline: str | None
    measure: str = "commits_per_second"
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Row:
    description: str
    figures: tuple[Figure, ...]


ROWS = {
    "age": Row(
        "ring local: the age of the oldest undrained commit under pgbench",
        (
            Figure("undrained", LOCAL, None, "undrained_p90_us", at_most=10),
            Figure("undrained", LOCAL, STOCK, "volume_writes_per_second", at_most=1),
        ),
    ),
    "bursts": Row(
        "ring local: small commits beside bursts of bulk writes",
        (Figure("bulk-burst", LOCAL, STOCK, "p999_us", at_most=0.1),),
    ),
    "mixes": Row(
        "ring local: each mix against moved",
        tuple(Figure(mix, LOCAL, MOVED, at_least=1) for mix in MIXES),
    ),
    "fixed-rate": Row(
        "ring local: pgbench at a fixed rate, across a checkpoint",
        (Figure("fixed-rate", LOCAL, MOVED, "p99_us", at_most=1.2),),
    ),
    "volume": Row(
        "ring on the volume: pgbench with 8 clients, after a checkpoint",
        (
            Figure("page-images", ON_VOLUME, STOCK, at_least=1.1),
            Figure("page-images", ON_VOLUME, STOCK, "volume_megabytes_per_second"),
            Figure("page-images", ON_VOLUME, STOCK, "p99_us", at_most=1),
        ),
    ),
    "volume-mixes": Row(
        "ring on the volume: the other mixes, and bulk loads",
        tuple(Figure(mix, ON_VOLUME, STOCK, at_least=0.97) for mix in (*MIXES, *BULK_LOADS)),
    ),
    "loop": Row(
        "persistent memory: the commit loop against synchronous_commit = off",
        (Figure("loop", "ring", "async", at_least=0.92),),
    ),
    # Last of the workloads, because the one that follows it has had stalls of its own.
    "outrun": Row(
        "ring local, of 64MB and 1GB: small commits beside a writer that outruns the volume",
        tuple(
            Figure("outrun", variant, STOCK, "slowest_us", at_most=2)
            for variant in (LOCAL, "cloud-block-1gb")
        ),
    ),
    "start": Row(
        f"persistent memory: a start after a crash with a 640MB ring, against {EARLIER_COMMIT}",
        (Figure(CRASH, "ring", EARLIER_COMMIT, "crash_ready_seconds", at_most=1),),
    ),
}


def suite(rows: Sequence[str]) -> Suite:
    """Each workload that these rows need, on only the variants that they compare."""
    plan: dict[str, tuple[str, ...]] = {}
    for row in rows:
        for figure in ROWS[row].figures:
            pair = (name for name in (figure.variant, figure.baseline) if name in VARIANTS)
            plan[figure.workload] = (*plan.get(figure.workload, ()), *pair)
    return Suite(
        "the table of targets, in about 12 minutes; most rows need root",
        tuple(name for name in VARIANTS if any(name in names for names in plan.values())),
        tuple(plan),
        rounds=3,
        apart=plan,
        repeats={"pgbench": 2, "page-images": 2, "loop": 5},
    )


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.{2 if value >= 0.1 else 3}f}"


def verdict(figure: Figure, value: float) -> str:
    if figure.at_least is not None:
        return f"{f'>= {figure.at_least:g}':<9}{'met' if value >= figure.at_least else 'MISSED'}"
    if figure.at_most is not None:
        return f"{f'<= {figure.at_most:g}':<9}{'met' if value <= figure.at_most else 'MISSED'}"
    return "none"


def outcome(figure: Figure, variant: str, rounds: Mapping[str, Sequence[object]]) -> str:
    def values(name: str) -> list[float]:
        return [
            getattr(each, figure.measure) * MEASURES[figure.measure][1] for each in rounds[name]
        ]

    ours = values(variant)
    theirs = values(figure.baseline) if figure.baseline else []
    if 0 in theirs:
        return "not measured: the baseline's figure was zero"
    lower, median, upper = quartiles([a / b for a, b in zip(ours, theirs)] or ours)
    both = "".join(
        f"{number(statistics.median(each)) if each else '':>8}" for each in (ours, theirs)
    )
    spread = f"{number(lower)} to {number(upper)}"
    return f"{both}{number(median):>8}  {spread:<16}{verdict(figure, median)}"


def line(workload: str, measure: str, pair: str, rest: str) -> str:
    return f"  {workload:<13}{measure:<17}{pair:<27}{rest}"


def table(
    rows: Sequence[str],
    measured: Sequence[tuple[str, Mapping[str, Sequence[object]]]],
    skipped: Mapping[str, str],
) -> str:
    """The rounds come with their workload, by variant.  Skipped workloads come with the reason."""
    columns = f"{'ours':>8}{'theirs':>8}{'result':>8}  {'quartiles':<16}target"
    lines = ["", line("workload", "measure", "variant / baseline", columns)]
    for row in rows:
        lines.append(f"{row} - {ROWS[row].description}")
        for figure in ROWS[row].figures:
            title, baseline = MEASURES[figure.measure][0], figure.baseline
            against = f" / {BASELINE_TITLES.get(baseline, baseline)}" if baseline else ""
            outcomes = [
                (name, outcome(figure, name, rounds))
                for workload, rounds in measured
                if workload == figure.workload and (not baseline or baseline in rounds)
                for name in rounds
                if tuning.original(name) == figure.variant
            ]
            reason = skipped.get(figure.workload, "the options leave it out")
            for name, text in outcomes or [(figure.variant, f"NOT RUN: {reason}")]:
                lines.append(line(figure.workload, title, name + against, text))
    lines.append(
        "\nA result is the median of the ratios within each round, except for the age."
        f"\nStock is variant {STOCK}, all on the simulated volume."
        f"  Moved is {MOVED}, with pg_wal on the local disk."
    )
    return "\n".join(lines)
