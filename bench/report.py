"""From rounds to ratios, as a table and as JSON."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from catalog import VARIANTS, WORKLOADS


@dataclass(frozen=True)
class Ratio:
    variant: str
    baseline: str
    median: float
    lower_quartile: float
    upper_quartile: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class Result:
    workload: str
    clients: int
    commits_per_second: dict[str, list[float]]  # by variant, one for each round
    ratios: list[Ratio]


def paired_ratio(variant: str, baseline: str, rates: dict[str, list[float]]) -> Ratio:
    """Divide within each round: the machine's speed drifts, and a pair shares the drift."""
    ratios = [ours / theirs for ours, theirs in zip(rates[variant], rates[baseline])]
    lower, median, upper = (
        statistics.quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    )
    return Ratio(variant, baseline, median, lower, upper, min(ratios), max(ratios))


def summarise(workload: str, clients: int, rates: dict[str, list[float]]) -> Result:
    ratios = [
        paired_ratio(variant, baseline, rates)
        for variant in rates
        for baseline in VARIANTS[variant].baselines
        if baseline in rates
    ]
    return Result(workload, clients, rates, ratios)


def table(results: Sequence[Result]) -> str:
    lines = []
    for result in results:
        clients = "1 client" if result.clients == 1 else f"{result.clients} clients"
        lines += ["", f"{result.workload}: {WORKLOADS[result.workload].description}, {clients}"]
        lines.append(f"  {'variant':<32}{'commits/s':>10}")
        for name, rates in result.commits_per_second.items():
            lines.append(
                f"  {name:<32}{statistics.median(rates):>10.0f}  {VARIANTS[name].description}"
            )
        if result.ratios:
            lines.append(f"  {'paired ratio':<32}{'median':>10}  quartiles")
        for ratio in result.ratios:
            pair = f"{ratio.variant} / {ratio.baseline}"
            lines.append(
                f"  {pair:<32}{ratio.median:>10.2f}"
                f"  {ratio.lower_quartile:.2f} to {ratio.upper_quartile:.2f}"
            )
    return "\n".join(lines)
