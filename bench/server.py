"""One throwaway PostgreSQL server, reached through a private Unix socket."""

from __future__ import annotations

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from catalog import COMMON_SETTINGS, RINGLESS_SETTINGS, Node, Volume
from failure import BenchError

# These only name the sockets; nothing listens on TCP.
PORTS = itertools.count(5432)
ACTIVATION_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Site:
    """Where the servers keep their files."""

    disk: Path
    device: Path
    logs: Path
    medium: str
    memory: Path  # on tmpfs, for rings in memory
    volume: Volume  # each server that needs a simulated disk gets one like this
    unpatched: Path | None  # where an unpatched server goes, unless the one on PATH is such
    server_node: int | None = None  # NUMA nodes to pin to
    client_node: int | None = None


def pinned(node: int | None) -> list[str]:
    return [] if node is None else ["numactl", f"--cpunodebind={node}", f"--membind={node}"]


def run(*command: str | Path, stdin: str = "", as_owner: bool = False) -> str:
    """Return a program's output.  Under root, as_owner runs it as the servers' user."""
    prefix = []
    if as_owner and os.geteuid() == 0:
        user = pwd.getpwnam(os.environ["NVWAL_TEST_USER"])
        prefix = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--init-groups"]
    done = subprocess.run(
        [*prefix, *command], input=stdin, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        raise BenchError(f"{command[0]} failed:\n{done.stderr.strip()}", "See the servers' logs.")
    return done.stdout.strip()


def quote(value: str) -> str:
    """Quote a value for postgresql.conf."""
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def process_status(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on, or none if the process has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


class Server:
    def __init__(self, name: str, node: Node, site: Site, prefix: Path | None = None) -> None:
        self.name = name
        self.node = node
        self.site = site
        self.port = str(next(PORTS))
        self.prefix = site.unpatched if node.unpatched else prefix  # None is the server on PATH
        self.volume = site.disk / f"{name}-volume"  # where its simulated disk is mounted, if any
        places = {"disk": site.disk, "device": site.device, "slow": self.volume}
        self.data = places[node.data] / name
        self.wal = places[node.wal] / f"{name}-wal"
        self.ring_directories: set[Path] = set()
        self.log = site.logs / f"bench-{name}.log"
        self.address = ("--host", str(site.disk), "--port", self.port, "--username", "bench")

    def program(self, name: str) -> str:
        return str(self.prefix / "bin" / name) if self.prefix else name

    def create(self, primary: Server | None = None, sockets: Path | None = None) -> None:
        """Make a new cluster, or a standby that reaches the given one through these sockets."""
        options = ["--pgdata", str(self.data), "--no-sync"]
        if self.node.wal != self.node.data:
            options += ["--waldir", str(self.wal)]
        if primary:
            options += [*primary.address, "--write-recovery-conf", "--checkpoint=fast"]
        else:
            options += ["--username=bench", "--auth=trust", "--locale=C", "--encoding=UTF8"]
        run(self.program("pg_basebackup" if primary else "initdb"), *options, as_owner=True)
        if primary and sockets:
            conninfo = f"host={sockets} port={primary.port} user=bench"
            (self.data / "postgresql.auto.conf").write_text(f"primary_conninfo = {quote(conninfo)}")

    def start(self, overrides: Mapping[str, str]) -> None:
        settings = {
            **COMMON_SETTINGS,
            "listen_addresses": "",
            "port": self.port,
            "unix_socket_directories": str(self.site.disk),
            "unix_socket_permissions": "0700",
        }
        if self.node.ring:
            place, medium = {
                "device": (self.site.device, self.site.medium),
                "block": (self.site.disk, "block"),
                "slow": (self.volume, "block"),
                "replicated": (self.site.memory, "replicated"),
                "volatile": (self.site.memory, "volatile"),
            }[self.node.ring]
            directory = place / f"{self.name}-ring"
            run("mkdir", "-p", directory, as_owner=True)
            self.ring_directories.add(directory)
            settings["shared_preload_libraries"] = "nvwal"
            settings["nvwal.directory"] = str(directory)
            settings["nvwal.medium"] = medium
            if self.node.unpatched:
                settings["nvwal.allow_unpatched"] = "on"
        else:
            settings.update(RINGLESS_SETTINGS)
        settings.update({**self.node.settings, **overrides, **self.node.tuning})
        (self.data / "postgresql.conf").write_text(
            "".join(f"{name} = {quote(value)}\n" for name, value in settings.items()),
            encoding="utf-8",
            errors="surrogateescape",
        )
        try:
            pg_ctl = [*pinned(self.site.server_node), self.program("pg_ctl"), "start"]
            run(*pg_ctl, "--pgdata", self.data, "--log", self.log, as_owner=True)
        except BenchError:
            last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-8:])
            raise BenchError(
                f'server "{self.name}" did not start:\n{last_lines}',
                "Check that NVWAL_DIR is on the medium that NVWAL_MEDIUM names, and any --set.",
            ) from None

    def why_ring_is_unused(self) -> str | None:
        """An unpatched server activates its ring only a moment after the start."""
        deadline = time.monotonic() + (ACTIVATION_TIMEOUT_SECONDS if self.node.unpatched else 0)
        while True:
            status = self.sql("SELECT core_hook, active, inactive_reason FROM nvwal_status")
            core_hook, active, reason = status.split("|", 2)
            if self.node.unpatched and core_hook == "t":
                return "the server should be unpatched, but has the core hook"
            if active == "t":
                return None
            if time.monotonic() >= deadline:
                return reason
            time.sleep(0.05)

    def stop(self, mode: str = "fast") -> None:
        run("pg_ctl", "stop", "--pgdata", self.data, f"--mode={mode}", as_owner=True)

    def pause_wal_writer(self) -> None:
        """From now on, commits stay in the ring until it is full."""
        wal_writer = "FROM pg_stat_activity WHERE backend_type = 'walwriter'"
        pid = int(self.sql(f"SELECT pid {wal_writer}"))
        while True:
            os.kill(pid, signal.SIGSTOP)
            # In the middle of a write it holds a lock, which would block every fsync of WAL.
            if self.sql(f"SELECT wait_event {wal_writer}") == "WalWriterMain":
                return
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.01)

    def crash(self) -> None:
        """Kill the postmaster and all its children, leaving none a chance to write."""
        os.kill(self.processes()[0], signal.SIGSTOP)
        processes = self.processes()
        for pid in reversed(processes):
            os.kill(pid, signal.SIGKILL)
        while any(process_status(pid)[:1] not in ([], ["Z"]) for pid in processes):
            time.sleep(0.02)
        # Init may be slow to reap them, and the lock files would take them for alive.
        (self.data / "postmaster.pid").unlink()
        (self.site.disk / f".s.PGSQL.{self.port}.lock").unlink()

    def stop_if_running(self) -> None:
        if (self.data / "postmaster.pid").exists():
            self.stop("immediate")

    def destroy(self) -> None:
        self.stop_if_running()
        for directory in (self.data, self.wal, *self.ring_directories):
            shutil.rmtree(directory, ignore_errors=True)

    def psql_command(self, *options: str) -> list[str]:
        return ["psql", "-Xtq", "--set=ON_ERROR_STOP=1", *self.address, *options, "postgres"]

    def sql(self, *statements: str) -> str:
        commands = [f"--command={statement}" for statement in statements]
        return run(*self.psql_command("--no-align", *commands))

    def pgbench(self, *options: str, stdin: str = "") -> str:
        pgbench = [*pinned(self.site.client_node), "pgbench"]
        return run(*pgbench, *self.address, *options, "postgres", stdin=stdin)

    def processes(self) -> list[int]:
        """The postmaster, and then its children."""
        postmaster = (self.data / "postmaster.pid").read_text().split()[0]
        return [int(pid) for pid in (postmaster, *run("pgrep", "--parent", postmaster).split())]

    def cpu_seconds(self) -> float:
        """Used so far by all of the server's processes, living or reaped."""
        ticks = sum(int(field) for pid in self.processes() for field in process_status(pid)[11:15])
        return ticks / os.sysconf("SC_CLK_TCK")
