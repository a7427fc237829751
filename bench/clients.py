"""The programs that load a server for a round: pgbench and sysbench."""

from __future__ import annotations

import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from catalog import Workload
from failure import BenchError
from server import Server, pinned, run


@dataclass(frozen=True)
class Load:
    """What the clients got done."""

    commits: float
    commits_per_second: float
    latencies_us: list[int]  # at a fixed rate, from when each script was due
    commits_beside: float = 0


def figure(output: str, label: str) -> float:
    """The number after a label in a client's report."""
    match = re.search(re.escape(label) + r"\s*([0-9.]+)", output)
    if not match:
        raise BenchError(f"the client reported no result:\n{output}", "Try longer rounds.")
    return float(match[1])


def sysbench(server: Server, test: str, *arguments: str) -> str:
    return run(
        *pinned(server.site.client_node),
        "sysbench",
        test,
        "--db-driver=pgsql",
        f"--pgsql-host={server.site.disk}",
        f"--pgsql-port={server.port}",
        "--pgsql-user=bench",
        "--pgsql-db=postgres",
        "--tables=4",
        "--table-size=25000",
        "--rand-type=uniform",
        *arguments,
    )


def prepare(server: Server, workload: Workload) -> None:
    if workload.scale:
        server.pgbench("--initialize", "--init-steps=dtGvp", f"--scale={workload.scale}")
    if workload.sysbench and not server.sql("SELECT to_regclass('sbtest1')"):
        sysbench(server, workload.sysbench, "prepare")
    server.sql(*workload.setup or ("ANALYZE",))


def run_sysbench(server: Server, test: str, clients: int, seconds: int) -> Load:
    output = sysbench(
        server, test, f"--threads={clients}", f"--time={seconds}", "--histogram", "run"
    )
    commits = figure(output, "transactions:")
    latencies = [
        round(float(milliseconds) * 1000)
        for milliseconds, count in re.findall(r"([0-9.]+) \|[* ]*(\d+)$", output, re.MULTILINE)
        for _ in range(int(count))
    ]
    return Load(commits, commits / figure(output, "total time:"), latencies)


def run_pgbench(server: Server, workload: Workload, clients: int, common: list[str]) -> Load:
    with tempfile.TemporaryDirectory(dir=server.site.memory) as logs:
        output = server.pgbench(
            *common,
            f"--client={clients}",
            f"--jobs={min(clients, max(1, (os.cpu_count() or 1) // 2))}",
            *([f"--rate={workload.rate}"] if workload.rate else []),
            "--log",
            f"--log-prefix={logs}/log",
            "--file=-" if workload.script else f"--builtin={workload.builtin}",
            stdin=workload.script or "",
        )
        latencies = [
            int(line.split()[2])
            for log in Path(logs).iterdir()
            for line in log.read_text().splitlines()
        ]
    return Load(
        figure(output, "actually processed:") * workload.commits_per_script,
        figure(output, "tps =") * workload.commits_per_script,
        latencies,
    )


def run_round(server: Server, workload: Workload, clients: int, seconds: int, seed: int) -> Load:
    """With the same seed, scripts at a fixed rate are due at the same times."""
    if workload.sysbench:
        return run_sysbench(server, workload.sysbench, clients, seconds)
    common = ["--no-vacuum", "--protocol=prepared", f"--time={seconds}", f"--random-seed={seed}"]
    if not workload.beside:
        return run_pgbench(server, workload, clients, common)
    beside = workload.beside
    options = [f"--rate={beside.rate}", f"--client={beside.clients}"]
    options.append("--file=-" if beside.script else "--builtin=tpcb-like")
    with ThreadPoolExecutor() as pool:
        other = pool.submit(server.pgbench, *common, *options, stdin=beside.script or "")
        load = run_pgbench(server, workload, clients, common)
    return replace(load, commits_beside=figure(other.result(), "actually processed:"))
