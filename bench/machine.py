"""What a reader needs to know about the place where the figures were taken."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from server import Site, run


def filesystem(path: Path) -> str:
    return run("findmnt", "--noheadings", "--output=FSTYPE", "--target", path).split()[-1]


def device_writes(*paths: Path) -> tuple[int, int]:
    """The writes and bytes so far on the devices under these paths.  A cache flush is no write."""
    writes = sectors = 0
    for device in {path.stat().st_dev for path in paths if path.exists()}:
        stat = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
        if stat.exists():
            fields = [int(field) for field in stat.read_text().split()]
            writes += fields[4] - fields[15]
            sectors += fields[6]
    return writes, sectors * 512


def describe(site: Site) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "server": run("pg_config", "--version"),
        "cpu": f"{os.cpu_count()} x {model[1] if model else platform.machine()}",
        "kernel": platform.release(),
        "disk_filesystem": filesystem(site.disk),
        "ring_filesystem": filesystem(site.device),
        "medium": site.medium,
    }
