"""Time start-up and ring recovery.

"make bench-recovery" runs this file, to show how they grow with the ring.  "make bench" uses it
to compare them with an earlier commit's.
"""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import places
import warmup
from catalog import RING
from failure import BenchError, run_main
from server import Server

SIZES_MB = (64, 640)
ROUNDS = 3
FILL = 0.8


class Start(NamedTuple):
    """One server's round.  nvwal's part of a start ends when the ring is mapped, before redo."""

    clean_mapped_seconds: float
    crash_mapped_seconds: float
    crash_ready_seconds: float
    memory_mb: float


TITLES = ("clean start, s", "start after a crash, s", "the same with redo, s", "other memory, MB")


def timed_start(server: Server, size: int, settings: Mapping[str, str]) -> tuple[float, float]:
    """Seconds until the ring is mapped, and until the server takes connections."""
    server.log.unlink(missing_ok=True)
    started = time.time()
    server.start(
        {"nvwal.size": f"{size}MB", "log_line_prefix": "%n ", "bgwriter_lru_maxpages": "0"}
        | {"max_wal_size": "8GB", **settings}
    )
    log = server.log.read_text()
    mapped = re.search(r"^([0-9.]+) LOG:  nvwal uses ring", log, re.MULTILINE)
    ready = re.search(r"^([0-9.]+) LOG:  database system is ready", log, re.MULTILINE)
    if not (mapped and ready):
        raise BenchError(f'server "{server.name}" started without a ring', "See its log.")
    return float(mapped[1]) - started, float(ready[1]) - started


def private_peak_mb(server: Server, size: int) -> float:
    """The postmaster's peak memory, less the ring's mapping."""
    status = Path(f"/proc/{server.processes()[0]}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024 - size


def crash_with_full_ring(server: Server, size: int) -> None:
    server.pause_wal_writer()
    server.sql(
        "SELECT count(pg_logical_emit_message(true, '', repeat('x', 1048576)))"
        f" FROM generate_series(1, {int(size * FILL)})"
    )
    server.crash()


def measure(server: Server, size: int, settings: Mapping[str, str]) -> Start:
    clean, _ = timed_start(server, size, settings)
    server.sql("CREATE EXTENSION IF NOT EXISTS nvwal", "CHECKPOINT")
    crash_with_full_ring(server, size)
    mapped, ready = timed_start(server, size, settings)
    if int(server.sql("SELECT recovered_bytes >> 20 FROM nvwal_status")) < int(size * FILL):
        raise BenchError("the WAL was not in the ring, so there is nothing to report", "Try again.")
    memory = private_peak_mb(server, size)
    server.stop()
    return Start(clean, mapped, ready, memory)


def install_commit(commit: str) -> Path | None:
    """Where that commit's server and nvwal are, or None if the caller's repository lacks it."""
    caller = os.environ["NVWAL_CALLER_DIR"]
    script = Path(__file__).resolve().with_name("install-commit.sh")
    done = subprocess.run([script, caller, commit], cwd=caller, stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 3):
        raise BenchError(f"could not build commit {commit}", "Choose other rows with --rows.")
    return Path(done.stdout.strip()) if done.returncode == 0 else None


def compare(
    servers: Sequence[Server], rounds: int, settings: Mapping[str, str]
) -> dict[str, list[Start]]:
    """Crash and start each server in turn, with the larger ring."""
    starts: dict[str, list[Start]] = {server.name: [] for server in servers}
    with ExitStack() as cleanup:
        for server in servers:
            places.provide_for(server, cleanup)
            server.create()
        for number in range(rounds):
            for server in reversed(servers) if number % 2 else servers:
                starts[server.name].append(measure(server, SIZES_MB[-1], settings))
    return starts


def report_sizes(server: Server) -> None:
    rounds = [[measure(server, size, {}) for size in SIZES_MB] for _ in range(ROUNDS)]
    print(f"Medium {server.site.medium}; medians of {ROUNDS} rounds, with the ring {FILL:.0%} full")
    print(f"{'':<32}{SIZES_MB[0]:>6}MB{SIZES_MB[1]:>6}MB  paired ratio")
    for column, name in enumerate(TITLES):
        pairs = [(small[column], large[column]) for small, large in rounds]
        medians = "".join(f"{statistics.median(values):>8.2f}" for values in zip(*pairs))
        print(f"{name:<32}{medians}{statistics.median(b / a for a, b in pairs):>8.2f}")


def main() -> None:
    with ExitStack() as cleanup:
        server = Server("recovery", RING, places.find_site(cleanup))
        places.provide_for(server, cleanup)
        server.create()
        report_sizes(server)
        warmup.report(server)


if __name__ == "__main__":
    run_main(main)
