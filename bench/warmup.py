"""The time from a crash to full speed, with and without autoprewarm."""

from __future__ import annotations

import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from server import Server

SCALE = 12  # 180MB, which fits in shared_buffers
SECONDS = 8
ROUNDS = 3
TICK = 0.25
FULL_SPEED = 0.9  # of the median speed in the run's last quarter
LIBRARIES = {"nvwal alone": "nvwal", "with autoprewarm": "nvwal, pg_prewarm"}


def forget_files(server: Server) -> None:
    """Drop the cluster's files from the page cache, as a reboot does."""
    for path in server.data.glob("base/*/*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_of_full_speed(server: Server) -> float:
    with tempfile.TemporaryDirectory(dir=server.site.memory) as logs:
        options = ["--no-vacuum", "--protocol=prepared", "--builtin=simple-update", "--client=2"]
        server.pgbench(*options, f"--time={SECONDS}", "--log", f"--log-prefix={logs}/log")
        lines = [line.split() for log in Path(logs).iterdir() for line in log.open()]
    commits = Counter(int((int(fields[4]) + int(fields[5]) / 1e6) / TICK) for fields in lines)
    ticks = sorted(commits)
    steady = statistics.median(commits[tick] for tick in ticks[-len(ticks) // 4 :])
    return TICK * next(tick for tick in ticks if commits[tick] >= FULL_SPEED * steady)


def crash_and_time(server: Server, libraries: str) -> tuple[float, float]:
    """Seconds from the start after a crash to the first connection, and to full speed."""
    settings = {"shared_preload_libraries": libraries}
    server.start(settings)
    server.sql("SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')")
    server.sql("CHECKPOINT", "SELECT autoprewarm_dump_now()")
    server.crash()
    forget_files(server)
    began = time.time()
    server.start(settings)
    ready = time.time() - began
    full_speed = time_of_full_speed(server) - began
    server.stop()
    return ready, max(ready, full_speed)


def report(server: Server) -> None:
    """The server has been created, and is stopped."""
    server.start({})
    server.pgbench("--initialize", f"--scale={SCALE}")
    server.sql("CREATE EXTENSION pg_prewarm")
    server.stop()
    rounds = [[crash_and_time(server, each) for each in LIBRARIES.values()] for _ in range(ROUNDS)]
    print(f"\nFrom a crash with a cold page cache; pgbench at scale {SCALE}, medians of {ROUNDS}")
    print(f"{'':<32}{'ready, s':>10}{'full speed, s':>15}")
    for name, results in zip(LIBRARIES, zip(*rounds)):
        ready, full_speed = map(statistics.median, zip(*results))
        print(f"{name:<32}{ready:>10.2f}{full_speed:>15.2f}")
