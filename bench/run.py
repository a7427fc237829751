"""Run the benchmark, inside "scripts/stage.sh --ring"; see "make bench BENCH=--help".

Every variant's servers stay up throughout.  A round measures each variant once,
in alternating order, and ratios are taken within a round.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import machine
import options
import report
from catalog import COMMON_SETTINGS, VARIANTS, WORKLOADS
from cluster import Cluster
from failure import BenchError
from server import Site, run

MB = 1024 * 1024
RING_BYTES = 64 * MB
PG_WAL_BYTES = 400 * MB  # what a default run grows it to


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def find_site() -> Site:
    try:
        stage = Path(os.environ["NVWAL_STAGE"])
        device = Path(os.environ["NVWAL_RING_DIR"])
        return Site(stage / "work", device, stage / "logs", os.environ["NVWAL_MEDIUM"])
    except KeyError:
        raise BenchError("this script needs a stage", 'Run "make bench".') from None


def check_space(site: Site, variants: Sequence[str]) -> None:
    needed = sum(
        node.ring * RING_BYTES + node.wal_on_device * PG_WAL_BYTES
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


def measure(
    clusters: Sequence[Cluster], workload: str, clients: int, args: argparse.Namespace
) -> report.Result:
    rates: dict[str, list[float]] = {cluster.name: [] for cluster in clusters}
    started = time.monotonic()
    for number in range(args.rounds + 1):
        for cluster in reversed(clusters) if number % 2 else clusters:
            rate = cluster.measure(WORKLOADS[workload], clients, args.seconds)
            if number > 0:
                rates[cluster.name].append(rate)
        left = (time.monotonic() - started) / (number + 1) * (args.rounds - number)
        done = f"round {number} of {args.rounds}" if number else "warm-up"
        say(f"    {done} done, {left:.0f} s left of this series")
    return report.summarise(workload, clients, rates)


def measure_all(site: Site, args: argparse.Namespace) -> list[report.Result]:
    clusters = [Cluster(name, VARIANTS[name], site) for name in args.variants]
    results = []
    with ExitStack() as cleanup:
        say(f"==> Starting the servers: {', '.join(args.variants)}")
        for cluster in clusters:
            cluster.start(dict(args.set), cleanup)
        for name in args.workloads:
            say(f"==> Preparing {name}")
            for cluster in clusters:
                cluster.prepare(WORKLOADS[name])
            # Or the kernel would write the set-up back during somebody's round.
            run("sync", "--file-system", site.disk)
            for clients in args.clients or WORKLOADS[name].clients:
                say(f"==> Measuring {name}, clients: {clients}")
                results.append(measure(clusters, name, clients, args))
    return results


def main() -> None:
    args = options.parse()
    site = find_site()
    check_space(site, args.variants)
    facts = machine.describe(site)
    results = measure_all(site, args)

    document = {
        "machine": facts,
        "rounds": args.rounds,
        "seconds_per_round": args.seconds,
        "settings": {**COMMON_SETTINGS, **dict(args.set)},
        "variants": {name: asdict(VARIANTS[name]) for name in args.variants},
        "results": [asdict(result) for result in results],
    }
    args.json.write_text(json.dumps(document, indent=2) + "\n")

    print(f"\n{facts['server']}, {facts['cpu']}; {args.rounds} rounds of {args.seconds} s")
    print(f"Disk: {facts['disk_filesystem']}.  Ring: {site.medium}, on {facts['ring_filesystem']}.")
    if site.medium == "emulated":
        print("Persistent memory was emulated; real devices may be slower.")
    if facts["disk_filesystem"] == "tmpfs":
        print('The "disk" was memory too; set NVWAL_TMPDIR to a directory on a real one.')
    print(report.table(results))
    print(f"\nEvery round is in {args.json}")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
