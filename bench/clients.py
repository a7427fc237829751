"""The programs that load a server for a round."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from catalog import Beside, Workload
from failure import BenchError
from server import Server, pinned, run


@dataclass(frozen=True)
class Load:
    """What the clients got done."""

    commits: float
    commits_per_second: float
    latencies_us: list[int]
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


@cache
def python_for_programs() -> str:
    """The Python of an environment that has the packages of programs.py."""
    script = Path(__file__).with_name("install-programs.sh")
    return subprocess.run([script], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def program(server: Server, *arguments: str) -> str:
    address = (f"PGHOST={server.site.disk}", f"PGPORT={server.port}", "PGUSER=bench")
    script = Path(__file__).with_name("programs.py")
    command = [python_for_programs(), str(script), *arguments]
    return run(*pinned(server.site.client_node), "env", *address, *command)


def run_program(server: Server, name: str, clients: int, seconds: int) -> Load:
    """What counts as a commit here is one request, job or migration, however many it makes."""
    output = program(server, name, str(clients), str(seconds))
    count, elapsed = figure(output, "done:"), figure(output, "seconds:")
    return Load(count, count / elapsed, [round(clients * elapsed / count * 1e6)])


def dump_file(server: Server) -> Path:
    return server.site.disk / f"{server.name}.dump"


def prepare(server: Server, workload: Workload) -> None:
    if workload.scale:
        server.pgbench("--initialize", "--init-steps=dtGvp", f"--scale={workload.scale}")
    if workload.sysbench:
        sysbench(server, workload.sysbench, "prepare")
    if workload.program:
        program(server, workload.program)
    server.sql(*workload.setup)
    if workload.restores:
        options = ["--format=custom", "--compress=0", f"--schema={workload.restores}"]
        run("pg_dump", *server.address, *options, f"--file={dump_file(server)}", "postgres")


def run_restore(server: Server, jobs: int) -> Load:
    """The round lasts as long as the restore, which is also its one latency."""
    next_xid = "SELECT pg_snapshot_xmax(pg_current_snapshot())"
    first = int(server.sql(next_xid))
    options = ["--dbname=postgres", "--exit-on-error", f"--jobs={jobs}"]
    started = time.monotonic()
    run(
        *pinned(server.site.client_node), "pg_restore", *server.address, *options, dump_file(server)
    )
    seconds = time.monotonic() - started
    commits = int(server.sql(next_xid)) - first
    return Load(commits, commits / seconds, [round(seconds * 1e6)])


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


def latency_us(log_line: str, counts_backlog: bool) -> int:
    """At a fixed rate, pgbench includes how late the script began, and logs that last."""
    fields = log_line.split()
    return int(fields[2]) if counts_backlog else int(fields[2]) - int(fields[6])


def pgbench_options(seed: int) -> list[str]:
    """With the same seed, scripts at a fixed rate are due at the same times."""
    return ["--no-vacuum", "--protocol=prepared", f"--random-seed={seed}"]


def run_pgbench(server: Server, workload: Workload, clients: int, seconds: int, seed: int) -> Load:
    with tempfile.TemporaryDirectory(dir=server.site.memory) as logs:
        output = server.pgbench(
            *pgbench_options(seed),
            f"--time={seconds}",
            f"--client={clients}",
            f"--jobs={min(clients, max(1, (os.cpu_count() or 1) // 2))}",
            *([f"--rate={workload.rate}"] if workload.rate else []),
            "--log",
            f"--log-prefix={logs}/log",
            "--file=-" if workload.script else f"--builtin={workload.builtin}",
            stdin=workload.script or "",
        )
        latencies = [
            latency_us(line, workload.counts_backlog)
            for log in Path(logs).iterdir()
            for line in log.read_text().splitlines()
        ]
    return Load(
        figure(output, "actually processed:") * workload.commits_per_script,
        figure(output, "tps =") * workload.commits_per_script,
        latencies,
    )


def run_beside(server: Server, beside: Beside, seconds: int, seed: int) -> float:
    """Return how many scripts were run."""
    output = server.pgbench(
        *pgbench_options(seed),
        "--transactions=1" if beside.once else f"--time={seconds}",
        f"--client={beside.clients}",
        *([f"--rate={beside.rate}"] if beside.rate else []),
        "--file=-" if beside.script else "--builtin=tpcb-like",
        stdin=beside.script or "",
    )
    return figure(output, "actually processed:")


def run_round(server: Server, workload: Workload, clients: int, seconds: int, seed: int) -> Load:
    if workload.sysbench:
        return run_sysbench(server, workload.sysbench, clients, seconds)
    if workload.program:
        return run_program(server, workload.program, clients, seconds)
    if workload.restores:
        return run_restore(server, clients)
    if not workload.beside:
        return run_pgbench(server, workload, clients, seconds, seed)
    with ThreadPoolExecutor() as pool:
        other = pool.submit(run_beside, server, workload.beside, seconds, seed)
        load = run_pgbench(server, workload, clients, seconds, seed)
    return replace(load, commits_beside=other.result())
