"""The directories and filesystems that the servers' files go on."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from failure import BenchError
from server import Site, run


def give_to_servers(path: Path) -> Path:
    if os.geteuid() == 0:
        shutil.chown(path, os.environ["NVWAL_TEST_USER"])
    return path


def find_site(
    cleanup: ExitStack, server_node: int | None = None, client_node: int | None = None
) -> Site:
    try:
        stage = Path(os.environ["NVWAL_STAGE"])
        device = Path(os.environ["NVWAL_RING_DIR"])
        medium = os.environ["NVWAL_MEDIUM"]
    except KeyError:
        raise BenchError("this script needs a stage", 'Run "make bench" or "make demo".') from None
    memory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nvwal.", dir="/dev/shm"))
    work = stage / "work"
    return Site(
        work,
        device,
        stage / "logs",
        medium,
        give_to_servers(Path(memory)),
        work / "slow-disk",
        server_node,
        client_node,
    )


def mount_slow_filesystem(site: Site, cleanup: ExitStack) -> None:
    """Serve site.slow from memory, through a filesystem whose syncs take a millisecond."""
    program = site.disk / "slowfs"
    backing = site.memory / "slow-disk"
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "fuse3"))
    run("cc", "-O2", "-o", program, Path(__file__).with_name("slowfs.c"), *flags)
    run("mkdir", site.slow, backing, as_owner=True)
    sharing = ["-o", "allow_other"] if os.geteuid() == 0 else []
    daemon = subprocess.Popen([program, "-f", *sharing, site.slow], cwd=backing)
    cleanup.callback(daemon.wait)
    cleanup.callback(daemon.terminate)  # on which it unmounts
    while not site.slow.is_mount():
        if daemon.poll() is not None:
            raise BenchError(
                "could not mount the slow filesystem",
                'It needs FUSE.  Leave "slow" and "block" out with --variants.',
            )
        time.sleep(0.02)
