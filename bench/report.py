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
    slowest_us: float
    cpu_us_per_commit: float
    wal_calls_per_commit: float
    fallback_share: float
    device_writes_per_commit: float
    device_bytes_per_commit: float
    volume_writes_per_second: float  # on the primary's simulated disk
    volume_megabytes_per_second: float
    commits_beside_per_second: float
    undrained_p90_us: float  # 0 unless the workload watches the drain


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


def quartiles(values: Sequence[float]) -> list[float]:
    return statistics.quantiles(values, method="inclusive") if len(values) > 1 else [*values] * 3


def paired_ratio(variant: str, baseline: str, rounds: dict[str, list[Round]]) -> Ratio:
    """Divide within each round: the machine's speed drifts, and a pair shares the drift."""
    pairs = list(zip(rounds[variant], rounds[baseline]))
    ratios = [ours.commits_per_second / theirs.commits_per_second for ours, theirs in pairs]
    lower, median, upper = quartiles(ratios)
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
    """What only some workloads have: a lag, an age, or the rate of writers beside them."""
    workload = WORKLOADS[result.workload]
    if workload.lag:
        return [
            f"  {ratio.variant} - {ratio.baseline}, paired, at the median:"
            f" {ratio.p50_difference_us / 1000:+.2f} ms"
            for ratio in result.ratios
        ]
    if workload.watches_drain:
        return [
            f"  oldest undrained commit on {name}, 90th percentile:"
            f" {median_round(rounds).undrained_p90_us / 1000:.1f} ms"
            for name, rounds in result.rounds.items()
            if VARIANTS[name].primary.ring
        ]
    if workload.beside and not workload.beside.once:
        return [
            f"  beside {name}: {median_round(rounds).commits_beside_per_second:.1f} scripts/s"
            for name, rounds in result.rounds.items()
        ]
    return []


def table(results: Sequence[Result]) -> str:
    lines = []
    for result in results:
        clients = "1 client" if result.clients == 1 else f"{result.clients} clients"
        lines += ["", f"{result.workload}: {WORKLOADS[result.workload].description}, {clients}"]
        lines.append(
            f"  {'variant':<22}{'commits/s':>10}{'p50 us':>9}{'p99 us':>9}{'p99.9 us':>9}"
            f"{'max us':>9}{'CPU us':>9}{'WAL calls':>10}{'fallback':>9}{'writes':>8}{'bytes':>9}"
            f"{'vol w/s':>9}{'vol MB/s':>9}"
        )
        for name, rounds in result.rounds.items():
            m = median_round(rounds)
            lines.append(
                f"  {name:<22}{m.commits_per_second:>10.0f}{m.p50_us:>9.0f}{m.p99_us:>9.0f}"
                f"{m.p999_us:>9.0f}{m.slowest_us:>9.0f}"
                f"{m.cpu_us_per_commit:>9.1f}{m.wal_calls_per_commit:>10.3f}"
                f"{max(r.fallback_share for r in rounds):>9.2%}"
                f"{m.device_writes_per_commit:>8.3f}{m.device_bytes_per_commit:>9.0f}"
                f"{m.volume_writes_per_second:>9.0f}{m.volume_megabytes_per_second:>9.1f}"
            )
        if result.ratios:
            lines.append(f"  {'paired ratio':<40}{'median':>7}  {'quartiles':<18}p50    p99  p99.9")
        for ratio in result.ratios:
            pair = f"{ratio.variant} / {ratio.baseline}"
            spread = f"{ratio.lower_quartile:.2f} to {ratio.upper_quartile:.2f}"
            lines.append(
                f"  {pair:<40}{ratio.median:>7.2f}  {spread:<17}{ratio.p50_median:.2f}"
                f"{ratio.p99_median:>7.2f}{ratio.p999_median:>7.2f}"
            )
        lines += remarks(result)
    lines.append(
        "\nLatency is per script; CPU and WAL calls are the primary's, per commit."
        "\nWrites and bytes are what the disks received, per commit, the drain's included."
        "\nThe last two columns are what the primary's simulated volume received in a second."
    )
    return "\n".join(lines)
