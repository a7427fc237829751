#!/usr/bin/python3
"""Run the benchmark, inside "scripts/stage.sh --ring"; see "make bench BENCH=--help".

Every variant's servers stay up throughout.  A round measures each variant once,
in alternating order, and ratios are taken within a round.

The Python is the system's, because deps.sh installs matplotlib for that one.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict

import charts
import machine
import options
import places
import report
from catalog import COMMON_SETTINGS, SUITES, VARIANTS, WORKLOADS, Suite
from cluster import Cluster
from failure import BenchError, run_main
from server import Site, run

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
    return any(
        "slow" in (VARIANTS[name].primary.wal, VARIANTS[name].primary.data) for name in variants
    )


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
    return int(args.rounds) * SUITES[args.suite].repeats.get(workload, 1)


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


def clusters_for(workload: str, clusters: Sequence[Cluster], suite: Suite) -> Sequence[Cluster]:
    """Those that the suite sets apart for it, or for no workload.  Else --variants decides."""
    own = {name for names in suite.apart.values() for name in names}
    names = suite.apart.get(workload, VARIANTS.keys() - own)
    return [cluster for cluster in clusters if cluster.name in names] or clusters


def measure_all(site: Site, args: argparse.Namespace, cleanup: ExitStack) -> list[report.Result]:
    clusters = [Cluster(name, VARIANTS[name], site) for name in args.variants]
    suite = SUITES[args.suite]
    series = {
        name: args.clients or suite.clients_of.get(name, WORKLOADS[name].clients)
        for name in args.workloads
    }
    results = []
    if site.unpatched and any(cluster.primary.node.unpatched for cluster in clusters):
        places.install_unpatched(site.unpatched)
    if uses_slow_disk(args.variants):
        places.mount_slow_disk(site, cleanup, args.iops, args.megabytes)
    say(f"==> Starting the servers: {', '.join(args.variants)}")
    for cluster in clusters:
        cluster.start(dict(args.set), cleanup, args.round_trip)
    progress = Progress(sum(len(series[name]) * (round_count(name, args) + 1) for name in series))
    for name, client_counts in series.items():
        say(f"==> Preparing {name}")
        chosen = clusters_for(name, clusters, suite)
        for cluster in chosen:
            cluster.prepare(WORKLOADS[name])
        # Or the kernel would write the set-up back during somebody's round.
        run("sync", "--file-system", site.disk, *(cluster.primary.data for cluster in chosen))
        for clients in client_counts:
            say(f"==> Measuring {name}, clients: {clients}")
            results.append(measure(chosen, name, clients, args, progress))
    return results


def main() -> None:
    args = options.parse()
    with ExitStack() as cleanup:
        site = places.find_site(cleanup, args.server_node, args.client_node)
        check_space(site, args.variants)
        facts = machine.describe(site)
        results = measure_all(site, args, cleanup)

    document = {
        "machine": facts,
        "rounds": args.rounds,
        "seconds_per_round": args.seconds,
        "simulated_disk_iops": args.iops,
        "simulated_disk_megabytes_per_second": args.megabytes,
        "simulated_round_trip_us": args.round_trip,
        "numa_nodes": {"server": args.server_node, "clients": args.client_node},
        "settings": {**COMMON_SETTINGS, **dict(args.set)},
        "variants": {name: asdict(VARIANTS[name]) for name in args.variants},
        "results": [asdict(result) for result in results],
    }
    args.json.write_text(json.dumps(document, indent=2) + "\n")
    medium = site.medium if uses_device(args.variants) else None
    drawn = charts.write(results, args.json, medium)

    print(f"\n{facts['server']}, {facts['cpu']}; {args.rounds} rounds of {args.seconds} s")
    ring = f"  Ring: {medium}, on {facts['ring_filesystem']}." if medium else ""
    print(f"Disk: {facts['disk_filesystem']}.{ring}")
    if medium == "emulated":
        print("Persistent memory was emulated; real devices may be slower.")
    if uses_slow_disk(args.variants):
        cap = f", and {args.iops} writes a second" if args.iops else ""
        cap += f", and {args.megabytes}MB a second" if args.megabytes else ""
        print(f"The slow disk was simulated, with 1 ms a write{cap}.")
    if args.round_trip:
        print(f"A simulated network added {args.round_trip} us to each round trip to a standby.")
    if facts["disk_filesystem"] == "tmpfs":
        print('The "disk" was memory too; set NVWAL_TMPDIR to a directory on a real one.')
    print(report.table(results))
    print(f"\nEvery round is in {args.json}; the charts are {' and '.join(drawn)}")


if __name__ == "__main__":
    run_main(main)
