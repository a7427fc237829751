#!/usr/bin/python3
"""Run the benchmark, inside "scripts/stage.sh --ring"; see "make bench BENCH=--help".

Each workload gets new servers, which stay up for all its rounds.  A round measures
each variant once, in alternating order, and ratios are taken within a round.

The Python is the system's, because deps.sh installs matplotlib for that one.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict

import charts
import machine
import options
import places
import recovery
import report
import targets
import tuning
from catalog import COMMON_SETTINGS, VARIANTS, WORKLOADS, Suite
from cluster import Cluster
from failure import BenchError, run_main
from server import Server, Site

MB = 1024 * 1024
RING_BYTES = 64 * MB
PG_WAL_BYTES = 400 * MB  # what the quick suite grows it to


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def check_space(site: Site, variants: Sequence[str]) -> None:
    needed = sum(
        (node.ring == "device") * RING_BYTES + (node.wal == "device") * PG_WAL_BYTES
        for name in variants
        for node in (VARIANTS[name].primary, VARIANTS[name].standby)
        if node
    )
    free = shutil.disk_usage(site.device).free
    if free < needed:
        raise BenchError(
            f'these variants need {needed // MB}MB in "{site.device.parent}",'
            f" which has {free // MB}MB free",
            "Make room, choose fewer with --variants, or set NVWAL_DIR.",
        )


def uses_slow_disk(variants: Sequence[str]) -> bool:
    return any(VARIANTS[name].primary.needs_volume for name in variants)


def uses_device(variants: Sequence[str]) -> bool:
    return any(
        "device" in (VARIANTS[name].primary.ring, VARIANTS[name].primary.wal) for name in variants
    )


class Progress:
    def __init__(self, rounds: int) -> None:
        self.total = rounds
        self.done = 0
        self.started = time.monotonic()

    def step(self, what: str) -> None:
        self.done += 1
        left = (time.monotonic() - self.started) / self.done * (self.total - self.done)
        say(f"    {what} done, about {left / 60:.1f} minutes left")


def round_count(workload: str, args: argparse.Namespace) -> int:
    return int(args.rounds * args.suite.repeats.get(workload, 1))


def client_counts(workload: str, args: argparse.Namespace) -> list[int]:
    return list(args.clients or args.suite.clients_of.get(workload, WORKLOADS[workload].clients))


def measure(
    clusters: Sequence[Cluster],
    workload: str,
    clients: int,
    args: argparse.Namespace,
    progress: Progress,
) -> report.Result:
    rounds: dict[str, list[report.Round]] = {cluster.name: [] for cluster in clusters}
    count = round_count(workload, args)
    for number in range(count + 1):
        for cluster in reversed(clusters) if number % 2 else clusters:
            result = cluster.measure(WORKLOADS[workload], clients, args.seconds, number + 1)
            if number > 0:
                rounds[cluster.name].append(result)
        progress.step(f"round {number} of {count}" if number else "warm-up")
    return report.summarise(workload, clients, rounds)


def variants_for(workload: str, variants: Sequence[str], suite: Suite) -> Sequence[str]:
    """Those that the suite sets apart for it, or for no workload.  Else --variants decides."""
    own = {name for names in suite.apart.values() for name in names}
    names = suite.apart.get(workload, VARIANTS.keys() - own)
    return [name for name in variants if tuning.original(name) in names] or variants


def measure_workload(
    name: str, variants: Sequence[str], site: Site, args: argparse.Namespace, progress: Progress
) -> list[report.Result]:
    say(f"==> Preparing {name} on {', '.join(variants)}")
    workload = WORKLOADS[name]
    clusters = [Cluster(variant, VARIANTS[variant], site) for variant in variants]
    results = []
    with ExitStack() as cleanup:

        def set_up(cluster: Cluster) -> None:
            cluster.start({**workload.settings, **dict(args.set)}, cleanup, args.round_trip)
            cluster.prepare(workload)

        # All at once, because each mostly waits for its own disk.
        with ThreadPoolExecutor() as pool:
            list(pool.map(set_up, clusters))
        for clients in client_counts(name, args):
            say(f"==> Measuring {name}, clients: {clients}")
            results.append(measure(clusters, name, clients, args, progress))
    return results


def measure_workloads(
    site: Site, args: argparse.Namespace, skipped: dict[str, str]
) -> list[report.Result]:
    """The table of targets goes on without the workloads whose disks cannot be simulated."""
    plan = {
        name: variants_for(name, args.variants, args.suite)
        for name in args.workloads
        if name != targets.CRASH
    }
    if site.unpatched and any(VARIANTS[name].primary.unpatched for name in args.variants):
        places.install_unpatched(site.unpatched)
    if on_volumes := [name for name in plan if uses_slow_disk(plan[name])]:
        try:
            places.enable_volumes(site)
        except BenchError as error:
            if not args.rows:
                raise
            skipped.update(dict.fromkeys(on_volumes, error.cause))
    names = [name for name in plan if name not in skipped]
    progress = Progress(
        sum(len(client_counts(n, args)) * (round_count(n, args) + 1) for n in names)
    )
    return [
        result
        for name in names
        for result in measure_workload(name, plan[name], site, args, progress)
    ]


def measure_starts(
    site: Site, args: argparse.Namespace, skipped: dict[str, str]
) -> dict[str, list[recovery.Start]]:
    names = [name for name in args.variants if tuning.original(name) == "ring"]
    if targets.CRASH not in args.workloads or not names:
        return {}
    commit = targets.EARLIER_COMMIT
    prefix = recovery.install_commit(commit)
    if not prefix:
        skipped[targets.CRASH] = f"there is no Git repository with commit {commit} here"
        return {}
    say(f"==> Measuring starts after a crash, against commit {commit}")
    servers = [Server(name, VARIANTS[name].primary, site) for name in names]
    servers.append(Server(commit, VARIANTS["ring"].primary, site, prefix))
    return recovery.compare(servers, args.rounds, dict(args.set))


def conditions(facts: Mapping[str, str], medium: str | None, args: argparse.Namespace) -> str:
    ring = f"  Ring: {medium}, on {facts['ring_filesystem']}." if medium else ""
    lines = [
        f"{facts['server']}, {facts['cpu']}; {args.rounds} rounds of {args.seconds} s",
        f"Disk: {facts['disk_filesystem']}.{ring}",
    ]
    if medium == "emulated":
        lines.append("Persistent memory was emulated; real devices may be slower.")
    if uses_slow_disk(args.variants):
        lines.append(f"The volumes were simulated, one for each server: {args.volume}.")
    for us in sorted({args.round_trip or VARIANTS[name].round_trip_us for name in args.variants}):
        if us:
            lines.append(f"A simulated network added {us} us to each round trip to a standby.")
    if facts["disk_filesystem"] == "tmpfs":
        lines.append('The "disk" was memory too; set NVWAL_TMPDIR to a directory on a real one.')
    for number, settings in enumerate(args.also, 1):
        lines.append(f'A variant with "+{number}" has {tuning.describe(settings)}.')
    return "\n".join(lines)


def main() -> None:
    args = options.parse()
    skipped: dict[str, str] = {}  # why, by workload
    with ExitStack() as cleanup:
        site = places.find_site(cleanup, args.volume, args.server_node, args.client_node)
        check_space(site, args.variants)
        facts = machine.describe(site)
        starts = measure_starts(site, args, skipped)
        results = measure_workloads(site, args, skipped)

    document = {
        "machine": facts,
        "rounds": args.rounds,
        "seconds_per_round": args.seconds,
        "simulated_disk_latency_us": args.volume.latency_us,
        "simulated_disk_iops": args.volume.iops,
        "simulated_disk_megabytes_per_second": args.volume.megabytes,
        "simulated_round_trip_us": args.round_trip,
        "numa_nodes": {"server": args.server_node, "clients": args.client_node},
        "settings": {**COMMON_SETTINGS, **dict(args.set)},
        "variants": {name: asdict(VARIANTS[name]) for name in args.variants},
        "results": [asdict(result) for result in results],
        "starts": {name: [start._asdict() for start in each] for name, each in starts.items()},
        "not_run": skipped,
    }
    args.json.write_text(json.dumps(document, indent=2) + "\n")
    medium = site.medium if uses_device(args.variants) else None
    drawn = charts.write(results, args.json, medium) if results else []

    if results:
        print(report.table(results))
    print(f"\n{conditions(facts, medium, args)}")
    if args.rows:
        measured = [(result.workload, result.rounds) for result in results]
        print(targets.table(args.rows, [*measured, (targets.CRASH, starts)], skipped))
    where = f"; the charts are {' and '.join(drawn)}" if drawn else ""
    print(f"\nEvery round is in {args.json}{where}")


if __name__ == "__main__":
    run_main(main)
