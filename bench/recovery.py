"""How start-up and ring recovery grow with the ring; run by "make bench-recovery"."""

from __future__ import annotations

import re
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import places
import warmup
from catalog import RING
from failure import BenchError, run_main
from server import Server

SIZES_MB = (64, 640)
ROUNDS = 3
FILL = 0.8


def timed_start(server: Server, size: int) -> float:
    """Seconds until the ring is mapped, which is nvwal's part: redo comes after it."""
    server.log.unlink(missing_ok=True)
    started = time.time()
    server.start(
        {"nvwal.size": f"{size}MB", "log_line_prefix": "%n ", "bgwriter_lru_maxpages": "0"}
        | {"max_wal_size": "8GB"}
    )
    mapped = re.search(r"^([0-9.]+) LOG:  nvwal uses", server.log.read_text(), re.MULTILINE)
    if not mapped:
        raise BenchError("the server has no ring", "See its log.")
    return float(mapped[1]) - started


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


def measure(server: Server, size: int) -> tuple[float, float, float]:
    clean = timed_start(server, size)
    server.sql("CREATE EXTENSION IF NOT EXISTS nvwal", "CHECKPOINT")
    crash_with_full_ring(server, size)
    recovery = timed_start(server, size)
    if int(server.sql("SELECT recovered_bytes >> 20 FROM nvwal_status")) < int(size * FILL):
        raise BenchError("the WAL was not in the ring, so there is nothing to report", "Try again.")
    memory = private_peak_mb(server, size)
    server.stop()
    return clean, recovery, memory


def report_sizes(server: Server) -> None:
    rounds = [[measure(server, size) for size in SIZES_MB] for _ in range(ROUNDS)]
    print(f"Medium {server.site.medium}; medians of {ROUNDS} rounds, with the ring {FILL:.0%} full")
    print(f"{'':<32}{SIZES_MB[0]:>6}MB{SIZES_MB[1]:>6}MB  paired ratio")
    for column, name in enumerate(("clean start, s", "start after a crash, s", "other memory, MB")):
        pairs = [(small[column], large[column]) for small, large in rounds]
        medians = "".join(f"{statistics.median(values):>8.2f}" for values in zip(*pairs))
        print(f"{name:<32}{medians}{statistics.median(b / a for a, b in pairs):>8.2f}")


def main() -> None:
    with ExitStack() as cleanup:
        server = Server("recovery", RING, places.find_site(cleanup))
        cleanup.callback(server.destroy)
        server.create()
        report_sizes(server)
        warmup.report(server)


if __name__ == "__main__":
    run_main(main)
