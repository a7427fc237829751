"""From rounds to ratios, as a table and as JSON."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from catalog import VARIANTS, WORKLOADS


@dataclass(frozen=True)
class Round:
    """One variant's round.  Latency is that of a whole script."""

    commits_per_second: float
    p50_us: float
    p99_us: float
    p999_us: float
    cpu_us_per_commit: float
    wal_calls_per_commit: float
    fallback_share: float
    device_writes_per_commit: float
    device_bytes_per_commit: float
    commits_beside_per_second: float


@dataclass(frozen=True)
class Ratio:
    variant: str
    baseline: str
    median: float
    lower_quartile: float
    upper_quartile: float
    minimum: float
    maximum: float
    p50_median: float
    p99_median: float
    p999_median: float
    p50_difference_us: float


@dataclass(frozen=True)
class Result:
    workload: str
    clients: int
    rounds: dict[str, list[Round]]  # by variant
    ratios: list[Ratio]


def paired_ratio(variant: str, baseline: str, rounds: dict[str, list[Round]]) -> Ratio:
    """Divide within each round: the machine's speed drifts, and a pair shares the drift."""
    pairs = list(zip(rounds[variant], rounds[baseline]))
    ratios = [ours.commits_per_second / theirs.commits_per_second for ours, theirs in pairs]
    lower, median, upper = (
        statistics.quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    )
    p50, p99, p999 = (
        statistics.median(getattr(ours, name) / getattr(theirs, name) for ours, theirs in pairs)
        for name in ("p50_us", "p99_us", "p999_us")
    )
    difference = statistics.median(ours.p50_us - theirs.p50_us for ours, theirs in pairs)
    spread = (lower, upper, min(ratios), max(ratios))
    return Ratio(variant, baseline, median, *spread, p50, p99, p999, difference)


def summarise(workload: str, clients: int, rounds: dict[str, list[Round]]) -> Result:
    ratios = [
        paired_ratio(variant, baseline, rounds)
        for variant in rounds
        for baseline in VARIANTS[variant].baselines
        if baseline in rounds
    ]
    return Result(workload, clients, rounds, ratios)


def median_round(rounds: Sequence[Round]) -> Round:
    return Round(*(statistics.median(column) for column in zip(*map(astuple, rounds))))


def remarks(result: Result) -> list[str]:
    """What only some workloads have: a difference in lag, and the rate of writers beside them."""
    workload = WORKLOADS[result.workload]
    if workload.lag:
        return [
            f"  {ratio.variant} - {ratio.baseline}, paired, at the median:"
            f" {ratio.p50_difference_us / 1000:+.2f} ms"
            for ratio in result.ratios
        ]
    if workload.beside and workload.beside.clients > 1:
        return [
            f"  beside {name}: {median_round(rounds).commits_beside_per_second:.0f} commits/s"
            for name, rounds in result.rounds.items()
        ]
    return []


def table(results: Sequence[Result]) -> str:
    lines = []
    for result in results:
        clients = "1 client" if result.clients == 1 else f"{result.clients} clients"
        lines += ["", f"{result.workload}: {WORKLOADS[result.workload].description}, {clients}"]
        lines.append(
            f"  {'variant':<20}{'commits/s':>10}{'p50 us':>9}{'p99 us':>9}{'p99.9 us':>9}"
            f"{'CPU us':>9}{'WAL calls':>10}{'fallback':>9}{'writes':>8}{'bytes':>9}"
        )
        for name, rounds in result.rounds.items():
            m = median_round(rounds)
            lines.append(
                f"  {name:<20}{m.commits_per_second:>10.0f}{m.p50_us:>9.0f}{m.p99_us:>9.0f}"
                f"{m.p999_us:>9.0f}{m.cpu_us_per_commit:>9.1f}{m.wal_calls_per_commit:>10.3f}"
                f"{max(r.fallback_share for r in rounds):>9.2%}"
                f"{m.device_writes_per_commit:>8.3f}{m.device_bytes_per_commit:>9.0f}"
            )
        if result.ratios:
            lines.append(f"  {'paired ratio':<36}{'median':>7}  {'quartiles':<18}p50    p99  p99.9")
        for ratio in result.ratios:
            pair = f"{ratio.variant} / {ratio.baseline}"
            spread = f"{ratio.lower_quartile:.2f} to {ratio.upper_quartile:.2f}"
            lines.append(
                f"  {pair:<36}{ratio.median:>7.2f}  {spread:<17}{ratio.p50_median:.2f}"
                f"{ratio.p99_median:>7.2f}{ratio.p999_median:>7.2f}"
            )
        lines += remarks(result)
    lines.append(
        "\nLatency is per script; CPU and WAL calls are the primary's, per commit."
        "\nWrites and bytes are what the disks received, per commit, the drain's included."
    )
    return "\n".join(lines)
