"""Compare the forecasts of "pg_nvwal advise" with measured gains; see "make bench-forecast".

Usage: forecast.py [WORKLOAD[:CLIENTS]...]

Each workload runs on a stock server on the simulated volume while advise watches it.  Then that
server takes turns with one that has a ring on the local disk.
"""

from __future__ import annotations

import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import clients
import places
from catalog import VARIANTS, WORKLOADS, Workload
from cluster import Cluster
from failure import BenchError, run_main
from server import Site, run

# The model was adjusted to these, and to none of the next.
FITTED = (
    "pgbench:1",
    "pgbench:2",
    "pgbench",
    "insert-24:4",
    "read-write:4",
    "page-images:4",
    "sessions",
    "jobs",
    "hot-rows",
)
UNSEEN = ("migrations", "restore-large", "write-only:4", "invoices", "queue:3", "insert-1900:2")
ROUNDS = 3
ROUND_SECONDS = 2
WATCH_SECONDS = 4
# From the start of a client program until it is at work.
LEAD_SECONDS = 2


def advise_under_load(stock: Cluster, workload: Workload, count: int) -> list[dict[str, Any]]:
    """Return the choices: stock, and then a ring on the local disk."""
    server = stock.primary
    advise = ["pg_nvwal", "advise", "--json", f"--seconds={WATCH_SECONDS}", "-D", str(server.data)]
    server.sql(*workload.before_round)
    with ThreadPoolExecutor() as pool:
        seconds = LEAD_SECONDS + 2 * WATCH_SECONDS
        load = pool.submit(clients.run_round, server, workload, count, seconds, 0)
        server.sql(f"SELECT pg_sleep({LEAD_SECONDS})")
        output = run("env", "PGUSER=bench", *advise, server.site.disk, as_owner=True)
        load.result()
    return [json.loads(line) for line in output.splitlines()]


def compare(argument: str, site: Site) -> str:
    name, _, given = argument.partition(":")
    if name not in WORKLOADS or not (given or "1").isdecimal():
        raise BenchError(f'there is no workload "{argument}"', 'See "make bench BENCH=--help".')
    workload = WORKLOADS[name]
    count = int(given or workload.clients[0])
    seconds = max(1, ROUND_SECONDS // workload.length)
    stock, ring = (Cluster(variant, VARIANTS[variant], site) for variant in ("stock", "unpatched"))
    with ExitStack() as cleanup:
        for cluster in (stock, ring):
            cluster.start(workload.settings, cleanup, 0)
            cluster.prepare(workload)
        seen, forecast, *_ = advise_under_load(stock, workload, count)
        if seen["basis"] != "workload":
            raise BenchError(f'advise saw no load from "{name}"', "Choose a longer workload.")
        gains = []
        for number in range(ROUNDS):
            rate = {
                cluster: cluster.measure(workload, count, seconds, number).commits_per_second
                for cluster in ((stock, ring) if number % 2 else (ring, stock))
            }
            gains.append(rate[ring] / rate[stock])
    measured = statistics.median(gains)
    print(f"==> {name}: gains of", *(f"{gain:.2f}" for gain in gains), file=sys.stderr, flush=True)
    return (
        f"{name:<15}{count:>8}{seen['commit_share']:>9.0%}{seen['lock_share']:>7.0%}"
        f"{seen['cpu_share']:>6.0%}{forecast['gain_workload']:>10.2f}{measured:>10.2f}"
        f"{forecast['gain_workload'] / measured - 1:>+7.0%}"
    )


def main() -> None:
    with ExitStack() as cleanup:
        site = places.find_site(cleanup)
        places.enable_volumes(site)
        rows = [compare(argument, site) for argument in sys.argv[1:] or (*UNSEEN, *FITTED)]
    print(
        "workload        clients  commits  locks  CPUs  forecast  measured  error", *rows, sep="\n"
    )
    print(f"\nThe volume was simulated: {site.volume}.")


if __name__ == "__main__":
    run_main(main)
