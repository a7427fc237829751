"""A variant's servers: kept running, measured a round at a time, and checked."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import clients
import drain
import machine
import places
from catalog import MAJOR, Variant, Workload
from failure import BenchError
from report import Round
from server import Server, Site, run
from subscriber import Subscriber

# A round counts as the ring's only if this share of its commits went there.
MIN_RING_SHARE = 0.9
# More clients get a longer round, or it would mostly show their new backends warming up.
CLIENTS_PER_SECOND = 32
STANDBY_TIMEOUT_SECONDS = 120
# A standby is watched for this much longer than the clients run.
WATCH_MARGIN_SECONDS = 0.3


def percentile(values: Sequence[int], share: float) -> int:
    return sorted(values)[int(share * len(values))] if values else 0


class Cluster:
    def __init__(self, name: str, variant: Variant, site: Site) -> None:
        self.name = name
        self.round_trip_us = variant.round_trip_us
        self.is_synchronous = bool(variant.standby) and variant.standby_is_synchronous
        self.primary = Server(name, variant.primary, site)
        self.standby = Server(f"{name}-standby", variant.standby, site) if variant.standby else None
        self.subscriber = Subscriber(self.primary, variant) if variant.subscriber else None

    def start(self, overrides: Mapping[str, str], cleanup: ExitStack, round_trip_us: int) -> None:
        round_trip_us = round_trip_us or self.round_trip_us
        places.provide_for(self.primary, cleanup)
        self.primary.create()
        self.primary.start({"wal_level": "logical", **overrides} if self.subscriber else overrides)
        if self.primary.node.ring or (self.standby and self.standby.node.ring):
            self.primary.sql("CREATE EXTENSION nvwal")
        if self.standby:
            places.provide_for(self.standby, cleanup)
            link = (
                places.delay_link(self.primary, round_trip_us, cleanup) if round_trip_us else None
            )
            self.standby.create(self.primary, link)
            self.standby.start(overrides)
        if self.is_synchronous:
            self.primary.sql(
                "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"
            )
        if self.subscriber:
            self.subscriber.start(overrides, cleanup)
        self._settle()

    def prepare(self, workload: Workload) -> None:
        clients.prepare(self.primary, workload)
        if self.subscriber:
            self.subscriber.follow_new_tables()
        self._settle()
        # Or the kernel would write the set-up back during somebody's round.
        servers = (self.primary, self.standby, self.subscriber.server if self.subscriber else None)
        run("sync", "--file-system", *(server.data for server in servers if server))

    def measure(self, workload: Workload, count: int, seconds: int, seed: int) -> Round:
        self.primary.sql(*workload.before_round)
        if self.standby and not self.is_synchronous:
            self._settle()
        before = self._counters()
        seconds *= workload.length * max(1, count // CLIENTS_PER_SECOND)
        load, ages = self._run_and_watch_drain(workload, count, seconds, seed)
        commits, latencies = load.commits, sorted(load.latencies_us)
        if not latencies:
            raise BenchError(
                f"{count} clients committed nothing in {seconds} s, which includes connecting",
                "Make the rounds longer, with --seconds.",
            )
        self._settle()
        if workload.lag and self.subscriber:
            latencies = sorted(map(int, self.subscriber.server.sql(workload.lag).split()))
        after = self._counters()
        cpu, writes, written, volume_writes, volume_written, calls, in_ring, fallbacks = (
            b - a for a, b in zip(before, after)
        )

        # A ring that is no faster than pg_wal leaves its larger commits to pg_wal.
        may_fall_back = (
            workload.is_bulk
            or self.primary.node.ring == "slow"
            or (self.subscriber and self.subscriber.is_synchronous)
        )
        offered = in_ring + fallbacks if may_fall_back else in_ring
        due = self._commits_for_ring(workload, load)
        if offered < MIN_RING_SHARE * due:
            raise self._refusal(self.primary, f"it took {in_ring:.0f} of {due:.0f} commits")
        duration = commits / load.commits_per_second
        return Round(
            commits_per_second=load.commits_per_second,
            p50_us=percentile(latencies, 0.5),
            p99_us=percentile(latencies, 0.99),
            p999_us=percentile(latencies, 0.999),
            slowest_us=latencies[-1],
            cpu_us_per_commit=cpu * 1e6 / commits,
            wal_calls_per_commit=calls / commits,
            fallback_share=fallbacks / commits,
            device_writes_per_commit=writes / commits,
            device_bytes_per_commit=written / commits,
            volume_writes_per_second=volume_writes / duration,
            volume_megabytes_per_second=volume_written / 2**20 / duration,
            commits_beside_per_second=load.commits_beside / seconds,
            undrained_p90_us=percentile(ages, 0.9),
        )

    def _run_and_watch_drain(
        self, workload: Workload, count: int, seconds: int, seed: int
    ) -> tuple[clients.Load, list[int]]:
        if not (workload.watches_drain and self.primary.node.ring):
            return self._run_round(workload, count, seconds, seed), []
        with ThreadPoolExecutor() as pool:
            ages = pool.submit(drain.sample_ages, self.primary, seconds)
            return self._run_round(workload, count, seconds, seed), ages.result()

    def _run_round(self, workload: Workload, count: int, seconds: int, seed: int) -> clients.Load:
        """With an asynchronous standby, its lag may take the place of the latency."""
        if not (workload.standby_lag and self.standby) or self.is_synchronous:
            return clients.run_round(self.primary, workload, count, seconds, seed)
        watch = workload.standby_lag.format(seconds=seconds + WATCH_MARGIN_SECONDS)
        with ThreadPoolExecutor() as pool:
            lags = pool.submit(self.standby.sql, watch)
            load = clients.run_round(self.primary, workload, count, seconds, seed)
        seen = [int(lag) for lag in lags.result().split()]
        if len(seen) < load.commits / 2:
            raise BenchError(
                f'"{self.standby.name}" saw only {len(seen)} of {load.commits:.0f} rows in time',
                "Make the rounds longer, with --seconds.",
            )
        return replace(load, latencies_us=seen)

    def _commits_for_ring(self, workload: Workload, load: clients.Load) -> float:
        """An unpatched server leaves a commit to core if it waits for a standby."""
        node = self.primary.node
        if not node.ring or (node.unpatched and self.is_synchronous):
            return 0
        return load.commits_beside if workload.builtin == "select-only" else load.commits

    def _counters(self) -> list[float]:
        """Once idle: CPU, writes and bytes of all disks and of the volume, WAL calls, commits."""
        others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
        while self.primary.sql(others) != "0":
            time.sleep(0.01)
        counts = self.primary.sql(
            "SELECT wal_write + wal_sync FROM pg_stat_wal"
            if MAJOR < 18
            else "SELECT sum(writes) + sum(fsyncs) FROM pg_stat_io WHERE object = 'wal'",
            "SELECT ring_commits, fallback_commits FROM pg_stat_nvwal"
            if self.primary.node.ring
            else "SELECT 0, 0",
        )
        return [
            self.primary.cpu_seconds(),
            *machine.device_writes(self.primary.site.disk, self.primary.volume),
            *machine.device_writes(self.primary.volume),
            *map(float, re.split(r"[|\n]", counts)),
        ]

    def _settle(self) -> None:
        """Leave no replay to run into a rival's round, and check that the rings are active."""
        if self.is_synchronous:
            ready = "SELECT sync_state = 'sync' FROM pg_stat_replication"
            if self.primary.node.ring == "replicated":
                ready += ", nvwal_status WHERE inactive_reason IS NULL"
            self._wait_for_standby(self.primary, ready)
            # A commit that waits for its own replay waits for all that came before.
            self.primary.sql(
                "SET synchronous_commit = remote_apply",
                "SELECT pg_logical_emit_message(true, 'bench', '')",
            )
        elif self.standby:
            end = self.primary.sql("SELECT pg_logical_emit_message(true, 'bench', '')")
            self._wait_for_standby(self.standby, f"SELECT pg_last_wal_replay_lsn() >= '{end}'")
        if self.subscriber:
            self.subscriber.catch_up()
        for server in (self.primary, self.standby):
            if server and server.node.ring and (reason := server.why_ring_is_unused()) is not None:
                raise self._refusal(server, reason)

    def _wait_for_standby(self, server: Server, ready: str) -> None:
        deadline = time.monotonic() + STANDBY_TIMEOUT_SECONDS
        while server.sql(ready) != "t":
            if time.monotonic() > deadline:
                raise BenchError(f'the standby of "{self.name}" is not ready', "See its log.")
            time.sleep(0.02)

    def _refusal(self, server: Server, reason: str) -> BenchError:
        return BenchError(
            f'the ring was not in use on "{server.name}", so there is nothing to report: {reason}',
            f'Check --set and the server\'s log, or leave "{self.name}" out with --variants.',
        )
