"""Show nvwal on a throwaway cluster: the speed, a crash, a dying device, and a failover.

Usage: scripts/stage.sh --ring python3 bench/demo.py [SECONDS-PER-RUN]

On an unpatched server it shows only the speed.
"""

from __future__ import annotations

import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import places
from catalog import HAS_HOOK, REPLICATED, RING, Node
from clients import figure
from failure import BenchError, run_main
from server import Server, Site, run

SETTINGS = {"wal_buffers": "-1", "log_line_prefix": "", "track_wal_io_timing": "on"}
RING_SETTINGS = {**SETTINGS, "nvwal.size": "16MB"}
# None is pgbench's own script.
SCRIPTS = {"default script": None, "one INSERT": "INSERT INTO events VALUES (1);"}
TIMEOUT_SECONDS = 60
PAIRS = 3


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def say(text: str) -> None:
    print(textwrap.indent(text, "   "), flush=True)


def start_with_ring(server: Server) -> None:
    """Start, and show what the server logs about its ring."""
    server.log.unlink()
    server.node = RING
    server.start(RING_SETTINGS)
    log = server.log.read_text(errors="replace")
    for level, text in re.findall(r"^(LOG|WARNING):  (.*(?:nvwal |\bring\b).*)", log, re.MULTILINE):
        say(f"server {level}: {text}")


def pgbench(server: Server, seconds: str, script: str | None = None) -> float:
    options = ["--no-vacuum", "--protocol=prepared", f"--time={seconds}"]
    options.append("--file=-" if script else "--builtin=tpcb-like")
    return figure(server.pgbench(*options, stdin=script or ""), "tps = ")


def compare(stock: Server, ours: Server, seconds: str) -> None:
    """The machine's speed drifts, so each ratio is of two runs that follow each other."""
    for name, script in SCRIPTS.items():
        pairs = [
            [pgbench(server, seconds, script) for server in (stock, ours)] for _ in range(PAIRS)
        ]
        before, after = map(statistics.median, zip(*pairs))
        ratio = statistics.median(after / before for before, after in pairs)
        say(f"{name:<16} stock {before:6.0f} commits/s, ring {after:6.0f}: {ratio:.1f} times")
    if ours.sql("SELECT ring_commits > 0 FROM pg_stat_nvwal") != "t":
        reason = ours.sql("SELECT inactive_reason FROM nvwal_status")
        raise BenchError(f"the ring was not in use: {reason}", "See the server's log.")


def set_up(server: Server, cleanup: ExitStack) -> Server:
    places.provide_for(server, cleanup)
    server.create()
    server.start(RING_SETTINGS if server.node.ring else SETTINGS)
    server.pgbench("--initialize", "--scale=2")
    server.sql(
        "CREATE TABLE events (id int)",
        "CREATE TABLE acknowledged (id int PRIMARY KEY)",
        "CREATE EXTENSION nvwal",
        "CHECKPOINT",
    )
    if server.node.ring and (reason := server.why_ring_is_unused()) is not None:
        raise BenchError(f"the ring was not in use: {reason}", "See the server's log.")
    return server


def introduce(site: Site) -> None:
    if site.medium == "emulated":
        heading(f"The ring is on EMULATED persistent memory, in {site.device.parent}")
        say("It runs the same code and survives a killed server, but not a power cut.")
        say("To use real persistent memory, set NVWAL_DIR to a directory on a DAX filesystem.")
    else:
        heading(f'The ring is in {site.device.parent}, as medium "{site.medium}"')


def show_speed(primary: Server, seconds: str) -> None:
    heading(f"pgbench with one client: the median of {PAIRS} pairs of runs, of {seconds} s each")
    with ExitStack() as cleanup:
        compare(set_up(Server("stock", Node(), primary.site), cleanup), primary, seconds)


def commit_until_killed(server: Server) -> int:
    """Commit 1, 2, 3... until the server dies, and return how many it acknowledged."""
    with tempfile.TemporaryFile() as acknowledgements:
        psql = subprocess.Popen(
            server.psql_command(),
            stdin=subprocess.PIPE,
            stdout=acknowledgements,
            stderr=subprocess.DEVNULL,
        )
        with suppress(BrokenPipeError), psql:
            assert psql.stdin
            for n in itertools.count(1):
                psql.stdin.write(f"INSERT INTO acknowledged VALUES ({n});\n\\echo {n}\n".encode())
        acknowledgements.seek(0)
        return len(acknowledgements.readlines())


def commits_in_pg_wal(server: Server, start: str) -> int:
    # It always fails, when it comes to the end of the WAL.
    dump = subprocess.run(
        ["pg_waldump", f"--path={server.data}", f"--start={start}", "--rmgr=Transaction"],
        capture_output=True,
    )
    return dump.stdout.count(b"desc: COMMIT")


def kill_under_load(server: Server, fault: Callable[[], None] | None = None) -> int:
    """Return how many commits it acknowledged."""
    say("The WAL writer is paused just before, so that the last commits are only in the ring.")
    with ThreadPoolExecutor() as pool:
        client = pool.submit(commit_until_killed, server)
        try:
            time.sleep(1)
            server.pause_wal_writer()
            time.sleep(0.3)
            if fault:
                fault()
        finally:
            server.crash()
    return client.result()


def count_survivors(server: Server, acknowledged: int, in_pg_wal: int) -> None:
    recovered = int(server.sql(f"SELECT count(*) FROM acknowledged WHERE id <= {acknowledged}"))
    say(f"{'commits acknowledged':<34} {acknowledged:7}")
    say(f"{'commits in pg_wal after the kill':<34} {in_pg_wal:7}")
    say(f"{'acknowledged and recovered':<34} {recovered:7}")
    if acknowledged == 0:
        raise BenchError("no commit was acknowledged before the kill", "Try again.")
    if recovered != acknowledged:
        raise BenchError(
            f"{acknowledged - recovered} acknowledged commits were lost",
            "Report this as a bug, with the server's log.",
        )


def show_crash(primary: Server) -> None:
    heading("Killing the server under load, with SIGKILL")
    start = primary.sql("SELECT pg_current_wal_insert_lsn()")
    acknowledged = kill_under_load(primary)
    in_pg_wal = commits_in_pg_wal(primary, start)
    start_with_ring(primary)
    count_survivors(primary, acknowledged, in_pg_wal)
    say("Every acknowledged commit came back.")


def show_unpatched(site: Site, seconds: str, cleanup: ExitStack) -> None:
    heading(f"An unpatched server: {run('pg_config', '--version')}")
    say("nvwal is loaded like any other extension, with nvwal.allow_unpatched = on.")
    try:
        places.enable_volumes(site)
        say('pg_wal is on a SIMULATED cloud volume, and a "block" ring on this disk.')
        say(f"The volume takes {site.volume}.")
        node = Node(ring="block", wal="slow", unpatched=True)
    except BenchError as error:
        say(f"pg_wal is on this disk: {error.cause}.")
        introduce(site)
        node = replace(RING, unpatched=True)
    stock = set_up(Server("stock", replace(node, ring=None), site), cleanup)
    compare(stock, set_up(Server("unpatched", node, site), cleanup), seconds)


def show_cloud(site: Site, seconds: str) -> None:
    heading('Medium "block": pg_wal on a SIMULATED cloud volume, and the ring on this disk')
    try:
        places.enable_volumes(site)
    except BenchError as error:
        say(f"Not shown, and nor is a dying device: {error.cause}.")
        return
    say(f"The volume takes {site.volume}.")
    with ExitStack() as cleanup:
        stock = set_up(Server("cloud-stock", Node(wal="slow"), site), cleanup)
        ours = set_up(Server("cloud-block", Node(ring="block", wal="slow"), site), cleanup)
        compare(stock, ours, seconds)
        ours.stop()
        show_dying_device(ours)


def show_dying_device(server: Server) -> None:
    heading("The ring's device dies under load, and then the server is killed")
    with ExitStack() as cleanup:
        directory, kill_device = places.mount_mortal_disk(server.site, cleanup)
        cleanup.callback(server.stop_if_running)
        server.start({**RING_SETTINGS, "nvwal.directory": str(directory)})
        start = server.sql("SELECT pg_current_wal_insert_lsn()")

        def fail() -> None:
            kill_device()
            wait_for(
                server, "SELECT fallback_commits > 100 FROM pg_stat_nvwal", "go on without its ring"
            )
            reason = server.sql("SELECT inactive_reason FROM nvwal_status")
            say(f"The server goes on with fsync: {reason}")

        acknowledged = kill_under_load(server, fail)
        in_pg_wal = commits_in_pg_wal(server, start)
        server.start({**RING_SETTINGS, "nvwal.directory": ""})
        count_survivors(server, acknowledged, in_pg_wal)
        say("No commit was lost, and the start needed no ring.")


def wait_for(server: Server, query: str, what: str = "get a streaming standby") -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while server.sql(query) != "t":
        if time.monotonic() > deadline:
            raise BenchError(f'server "{server.name}" did not {what}', "See the servers' logs.")
        time.sleep(0.1)


def show_standby(primary: Server, standby: Server, seconds: str) -> None:
    heading("pg_stat_nvwal after more pgbench, with a standby attached")
    standby.create(primary)
    standby.start(RING_SETTINGS)
    wait_for(primary, "SELECT state = 'streaming' FROM pg_stat_replication")
    primary.sql("SELECT pg_stat_nvwal_reset()")
    pgbench(primary, seconds)
    say(run(*primary.psql_command("--expanded", "--command=SELECT * FROM pg_stat_nvwal")))
    say("hit_ratio is the share of the standby's WAL that was read from the ring, not from pg_wal.")


def synchronous_speed(primary: Server, standby: Server, node: Node, seconds: str) -> float:
    for server in (primary, standby):
        server.stop()
        server.node = node
    primary.start({**RING_SETTINGS, "synchronous_standby_names": "*"})
    standby.start(RING_SETTINGS)
    wait_for(primary, "SELECT sync_state = 'sync' FROM pg_stat_replication")
    if node.ring:
        wait_for(primary, "SELECT inactive_reason IS NULL FROM nvwal_status")
    return pgbench(primary, seconds, SCRIPTS["one INSERT"])


def show_failover(primary: Server, standby: Server, seconds: str) -> None:
    heading("A synchronous standby: one INSERT a commit, with fsync and with replicated rings")
    say("Both nodes are on this machine, which is for a demo only.")
    stock = synchronous_speed(primary, standby, Node(), seconds)
    say(f"{'fsync on both nodes':<26} {stock:7.0f} commits/s")
    tps = synchronous_speed(primary, standby, REPLICATED, seconds)
    say(f"{'rings in memory on both':<26} {tps:7.0f} commits/s  ({tps / stock:.1f} times)")

    heading("Killing the primary and wiping its ring, as a power cut would")
    primary.sql("TRUNCATE acknowledged")
    ring = Path(primary.sql("SELECT ring_file FROM nvwal_status"))
    start = primary.sql("SELECT pg_current_wal_insert_lsn()")
    acknowledged = kill_under_load(primary)
    ring.unlink()
    standby.sql("SELECT pg_promote()")
    count_survivors(standby, acknowledged, commits_in_pg_wal(primary, start))
    say("Every acknowledged commit is on the promoted standby.")


def main() -> None:
    seconds = sys.argv[1] if len(sys.argv) > 1 else "2"
    with ExitStack() as cleanup:
        site = places.find_site(cleanup)
        if not HAS_HOOK:
            show_unpatched(site, seconds, cleanup)
            return
        primary, standby = Server("primary", RING, site), Server("standby", RING, site)
        show_cloud(site, seconds)
        introduce(site)
        set_up(primary, cleanup)
        show_speed(primary, seconds)
        show_crash(primary)
        show_standby(primary, standby, seconds)
        show_failover(primary, standby, seconds)
        standby.stop()


if __name__ == "__main__":
    run_main(main)
