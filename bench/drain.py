"""Sample the age of the oldest commit that only the ring holds."""

from __future__ import annotations

import random
import subprocess
import time

from failure import BenchError
from server import Server

AGE_US = "SELECT (extract(epoch FROM undrained_age) * 1e6)::bigint FROM nvwal_status;"
# Before the clients have connected, the age is zero.
CONNECT_SECONDS = 0.2
MEAN_PAUSE_SECONDS = 0.02


def sample_ages(server: Server, seconds: int) -> list[int]:
    """Each sample is a transaction of its own, because a long one would hold back pruning."""
    deadline = time.monotonic() + seconds
    ages = []
    command = server.psql_command("--no-align")
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as psql:
        assert psql.stdin and psql.stdout
        time.sleep(CONNECT_SECONDS)
        while time.monotonic() < deadline:
            print(AGE_US, file=psql.stdin, flush=True)
            age = psql.stdout.readline().strip()
            if not age.isdecimal():
                raise BenchError(f'"{server.name}" reports no undrained_age', "See its log.")
            ages.append(int(age))
            # At random, so as not to keep step with the WAL writer.
            time.sleep(random.uniform(0, 2 * MEAN_PAUSE_SECONDS))
    return ages
