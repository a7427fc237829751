"""The directories and filesystems that the servers' files go on."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from catalog import HAS_HOOK
from failure import BenchError
from server import Server, Site, run

CLONE_NEWNS = 0x20000
SLOW_GIGABYTES = 16
SLOW_MICROSECONDS = 1000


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
        stage / "other" if HAS_HOOK else None,
        server_node,
        client_node,
    )


def install_unpatched(prefix: Path) -> None:
    """Put a build without the patches there, and give it the very same nvwal."""
    script = Path(__file__).resolve().parents[1] / "scripts/postgres.sh"
    build = [str(script), "--copy-to", str(prefix), "stock"]
    if subprocess.run(build, cwd=os.environ["NVWAL_CALLER_DIR"]).returncode != 0:
        raise BenchError("could not build an unpatched server", "Choose variants without one.")
    for part in ("--pkglibdir", "--sharedir"):
        ours = Path(run("pg_config", part))
        theirs = Path(run(prefix / "bin/pg_config", part))
        for file in ours.rglob("nvwal*"):
            shutil.copy(file, theirs / file.relative_to(ours))


def enter_private_mounts() -> None:
    """From here on, whatever we mount goes away with our processes."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        raise BenchError(
            "the simulated disk needs a loop device and mounts of its own, and so root",
            "Run as root, or choose variants without it.",
        )
    run("mount", "--make-rprivate", "/")


def serve_slow_image(site: Site, iops: int, megabytes: int, cleanup: ExitStack) -> Path:
    program = site.disk / "slowdisk"
    place = site.disk / "slow-image"
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "fuse3"))
    run("cc", "-O2", "-pthread", "-o", program, Path(__file__).with_name("slowdisk.c"), *flags)
    place.mkdir()
    # Ahead of the servers for the CPU, as a real disk does not wait for one.
    geometry = map(str, (SLOW_GIGABYTES, SLOW_MICROSECONDS, iops, megabytes))
    daemon = subprocess.Popen(["nice", "--adjustment=-20", program, place, *geometry])
    cleanup.callback(daemon.wait)
    cleanup.callback(daemon.terminate)
    while not place.is_mount():
        if daemon.poll() is not None:
            raise BenchError(
                "could not start the simulated disk",
                "It needs FUSE.  Choose variants without it.",
            )
        time.sleep(0.02)
    cleanup.callback(run, "umount", "--lazy", place)
    return place / "disk"


def mount_slow_disk(site: Site, cleanup: ExitStack, iops: int = 0, megabytes: int = 0) -> None:
    """Put site.slow on a simulated network volume: no cache, and any number of writes at once."""
    enter_private_mounts()
    image = serve_slow_image(site, iops, megabytes, cleanup)
    device = run("losetup", "--find", "--show", "--direct-io=on", image)
    cleanup.callback(run, "losetup", "--detach", device)
    cache = Path("/sys/block", Path(device).name, "queue/write_cache")
    cleanup.callback(cache.write_text, cache.read_text())  # the setting outlives the device
    cache.write_text("write through")
    run("mkfs.ext4", "-q", "-N", "50000", "-E", "nodiscard,assume_storage_prezeroed=1", device)
    site.slow.mkdir()
    run("mount", device, site.slow)
    cleanup.callback(run, "umount", site.slow)
    give_to_servers(site.slow)


def delay_link(server: Server, round_trip_us: int, cleanup: ExitStack) -> Path:
    """Return a directory with a socket that leads to the server over a simulated network."""
    disk = server.site.disk
    program = disk / "slowlink"
    if not program.exists():
        run("cc", "-O2", "-pthread", "-o", program, Path(__file__).with_name("slowlink.c"))
    sockets = disk / "far"
    sockets.mkdir(exist_ok=True, mode=0o700)
    name = f".s.PGSQL.{server.port}"
    relay = subprocess.Popen(
        [program, give_to_servers(sockets) / name, disk / name, str(round_trip_us // 2)], umask=0
    )
    cleanup.callback(relay.wait)
    cleanup.callback(relay.terminate)
    return sockets


def mount_mortal_disk(site: Site, cleanup: ExitStack) -> tuple[Path, Callable[[], None]]:
    """Return a directory on a loop device of our own, and a function that makes its I/O fail."""
    image = site.memory / "mortal.img"
    place = site.disk / "mortal-disk"
    run("mkfs.ext4", "-q", "-b", "4096", image, "64M")
    device = run("losetup", "--find", "--show", image)
    cleanup.callback(run, "losetup", "--detach", device)
    place.mkdir()
    run("mount", device, place)
    cleanup.callback(run, "umount", place)

    def kill() -> None:
        os.truncate(image, 0)
        run("losetup", "--set-capacity", device)

    return give_to_servers(place), kill
