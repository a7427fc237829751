"""What can be measured.  A new variant or workload needs only an entry here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Node:
    """One server's storage and settings."""

    ring: bool = False
    wal_on_device: bool = False
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    """A primary, perhaps with a synchronous standby, and what to compare it with."""

    description: str
    primary: Node
    standby: Node | None = None
    baselines: tuple[str, ...] = ()
    default: bool = True


@dataclass(frozen=True)
class Workload:
    """A pgbench run, and the SQL that prepares for it."""

    description: str
    clients: tuple[int, ...]
    script: str | None = None  # None is pgbench's default script
    commits_per_script: int = 1
    scale: int | None = None  # of pgbench's own tables, if it needs them
    setup: tuple[str, ...] = ()
    before_round: tuple[str, ...] = ()
    default: bool = True


# On every server.  The baselines get WAL buffers as large as the default ring,
# and nothing runs in the background of one server while another is measured.
COMMON_SETTINGS = {
    "shared_buffers": "256MB",
    "wal_buffers": "64MB",
    "max_connections": "200",
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "min_wal_size": "1GB",
    "max_wal_size": "1GB",
    # A walsender can miss a flush that comes just as it goes to sleep.  The
    # commit then waits for the standby's next report, by default for 10 s.
    "wal_receiver_status_interval": "1s",
}

RING = Node(ring=True)
DISK = Node()
DEVICE = Node(wal_on_device=True)

# Measured in this order, so a variant sits beside its closest rivals.
VARIANTS = {
    "disk": Variant("pg_wal on disk", DISK),
    "device": Variant("pg_wal on the ring's device", DEVICE),
    "ring": Variant("the ring", RING, baselines=("disk", "device", "async")),
    "async": Variant("synchronous_commit = off", Node(settings={"synchronous_commit": "off"})),
    "sync-disk": Variant("synchronous standby, pg_wal on disk on both", DISK, DISK),
    "sync-ring": Variant(
        "synchronous standby, rings on both", RING, RING, baselines=("sync-disk", "sync-device")
    ),
    "sync-device": Variant(
        "synchronous standby, pg_wal on the ring's device on both", DEVICE, DEVICE
    ),
    "sync-ring-primary": Variant(
        "synchronous standby, a ring on the primary alone",
        RING,
        DISK,
        baselines=("sync-disk", "sync-device"),
        default=False,
    ),
}

WORKLOADS = {
    "loop": Workload(
        "a server-side loop of INSERT; COMMIT",
        clients=(1,),
        script="CALL commit_loop(1000);",
        commits_per_script=1000,
        setup=(
            "CREATE TABLE loop_rows (id int)",
            """CREATE PROCEDURE commit_loop(commits int) LANGUAGE plpgsql AS $$
               BEGIN
                   FOR i IN 1..commits LOOP
                       INSERT INTO loop_rows VALUES (i);
                       COMMIT;
                   END LOOP;
               END $$""",
        ),
        # The checkpoint recycles the segments, as on a server that has run for a while.
        before_round=("TRUNCATE loop_rows", "CHECKPOINT"),
    ),
    "pgbench": Workload(
        "pgbench's default script, prepared",
        clients=(8,),
        scale=8,
        # Change every page once, or the first rounds would measure full-page images.
        setup=(
            "CHECKPOINT",
            "UPDATE pgbench_accounts SET abalance = 0 WHERE aid % 50 = 0",
            "VACUUM",
            "CREATE EXTENSION IF NOT EXISTS pg_prewarm",
            "SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')",
        ),
        before_round=("VACUUM pgbench_branches, pgbench_tellers",),
    ),
}
