"""The directories and filesystems that the servers' files go on."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from catalog import HAS_HOOK, PROFILES, Volume
from failure import BenchError
from server import Server, Site, run

CLONE_NEWNS = 0x20000
SLOW_GIGABYTES = 16
COMPILER_LOCK = threading.Lock()


def give_to_servers(path: Path) -> Path:
    if os.geteuid() == 0:
        shutil.chown(path, os.environ["NVWAL_TEST_USER"])
    return path


def find_site(
    cleanup: ExitStack,
    volume: Volume = PROFILES["default"],
    server_node: int | None = None,
    client_node: int | None = None,
) -> Site:
    try:
        stage = Path(os.environ["NVWAL_STAGE"])
        device = Path(os.environ["NVWAL_RING_DIR"])
        medium = os.environ["NVWAL_MEDIUM"]
    except KeyError:
        raise BenchError("this script needs a stage", 'Run "make bench" or "make demo".') from None
    memory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nvwal.", dir="/dev/shm"))
    return Site(
        stage / "work",
        device,
        stage / "logs",
        medium,
        give_to_servers(Path(memory)),
        volume,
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


def compiled(site: Site, name: str, *flags: str) -> Path:
    """One of the C programs in this directory.  Several threads may ask for it at once."""
    program = site.disk / name
    with COMPILER_LOCK:
        if not program.exists():
            source = Path(__file__).with_name(f"{name}.c")
            run("cc", "-O2", "-pthread", "-o", program, source, *flags)
    return program


def enable_volumes(site: Site) -> None:
    """See that simulated disks work.  From here on, our mounts go away with our processes."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        raise BenchError(
            "the simulated disk needs a loop device and mounts of its own, and so root",
            "Run as root, or choose variants without it.",
        )
    run("mount", "--make-rprivate", "/")
    with ExitStack() as cleanup:
        mount_volume(site, site.disk / "trial-volume", cleanup)


def serve_slow_image(site: Site, place: Path, cleanup: ExitStack) -> Path:
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "fuse3"))
    program = compiled(site, "slowdisk", *flags)
    place.mkdir(exist_ok=True)
    volume = site.volume
    geometry = map(str, (SLOW_GIGABYTES, volume.latency_us, volume.iops, volume.megabytes))
    # Ahead of the servers for the CPU, as a real disk does not wait for one.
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


def mount_volume(site: Site, place: Path, cleanup: ExitStack) -> None:
    """Mount a simulated network volume, which has no cache.  Call enable_volumes() first."""
    image = serve_slow_image(site, place.with_name(f"{place.name}-image"), cleanup)
    device = run("losetup", "--find", "--show", "--direct-io=on", image)
    cleanup.callback(run, "losetup", "--detach", device)
    cache = Path("/sys/block", Path(device).name, "queue/write_cache")
    cleanup.callback(cache.write_text, cache.read_text())  # the setting outlives the device
    cache.write_text("write through")
    run("mkfs.ext4", "-q", "-N", "50000", "-E", "nodiscard,assume_storage_prezeroed=1", device)
    place.mkdir(exist_ok=True)
    run("mount", device, place)
    cleanup.callback(run, "umount", place)
    give_to_servers(place)


def provide_for(server: Server, cleanup: ExitStack) -> None:
    """Give a server its own simulated disk if it needs one, and remove both at the end."""
    if server.node.needs_volume:
        mount_volume(server.site, server.volume, cleanup)
    cleanup.callback(server.destroy)


def delay_link(server: Server, round_trip_us: int, cleanup: ExitStack) -> Path:
    """Return a directory with a socket that leads to the server over a simulated network."""
    disk = server.site.disk
    program = compiled(server.site, "slowlink")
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
