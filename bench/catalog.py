"""What can be measured.  A new variant or workload needs only an entry here."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

MAJOR = int(os.environ["PG_MAJOR"])
HAS_HOOK = os.environ.get("HOOK") != "no"  # of the server on PATH


@dataclass(frozen=True)
class Volume:
    """A simulated cloud volume.  A limit of 0 is none."""

    latency_us: int
    iops: int
    megabytes: int

    def __str__(self) -> str:
        writes = f"{self.iops:,}" if self.iops else "unlimited"
        megabytes = f"{self.megabytes:,}" if self.megabytes else "unlimited"
        return f"{self.latency_us / 1000:g} ms a write, {writes} writes and {megabytes} MB a second"


PROFILES = {"default": Volume(1000, 3000, 125), "premium": Volume(300, 30000, 1250)}


@dataclass(frozen=True)
class Node:
    """One server's storage and settings."""

    ring: Literal["device", "block", "slow", "volatile", "replicated"] | None = None
    wal: Literal["disk", "device", "slow"] = "disk"
    settings: Mapping[str, str] = field(default_factory=dict)
    data: Literal["disk", "slow"] = "disk"
    unpatched: bool = False  # on a build without the patches
    tuning: Mapping[str, str] = field(default_factory=dict)  # wins over all other settings

    @property
    def needs_volume(self) -> bool:
        return "slow" in (self.ring, self.wal, self.data)


@dataclass(frozen=True)
class Variant:
    """A primary, perhaps with a standby or a subscriber, and its baselines."""

    description: str
    primary: Node
    standby: Node | None = None
    baselines: tuple[str, ...] = ()
    subscriber: Literal["asynchronous", "synchronous"] | None = None  # a node like the primary
    standby_is_synchronous: bool = True
    round_trip_us: int = 0  # to the standby, over a simulated network


@dataclass(frozen=True)
class Beside:
    """More clients, whose figures are not reported."""

    script: str | None  # None is pgbench's default script
    rate: int | None = None  # scripts a second; None is as many as there can be
    clients: int = 1
    once: bool = False  # in each round


@dataclass(frozen=True)
class Workload:
    """A run of pgbench or another program, and the SQL that prepares for it."""

    description: str
    clients: tuple[int, ...]
    script: str | None = None  # None is the built-in one
    builtin: Literal["tpcb-like", "select-only"] = "tpcb-like"
    commits_per_script: int = 1
    scale: int | None = None  # of pgbench's own tables, if it needs them
    setup: tuple[str, ...] = ()
    before_round: tuple[str, ...] = ()
    is_bulk: bool = False  # its commits may be too large for a ring
    rate: int | None = None  # scripts a second; None is as many as there can be
    counts_backlog: bool = True  # at a fixed rate, a script's latency runs from when it was due
    lag: str | None = None  # a subscriber's query for microseconds, to report as the latency
    standby_lag: str | None = None  # an asynchronous standby's, which watches for {seconds}
    sysbench: str | None = None  # its test, to run in place of pgbench
    restores: str | None = None  # a schema to dump, and to give to pg_restore in place of pgbench
    program: str | None = None  # one of programs.py, to run in place of pgbench
    beside: Beside | None = None
    watches_drain: bool = False  # samples the age of the oldest undrained commit
    settings: Mapping[str, str] = field(default_factory=dict)
    length: int = 1  # of a round, in units of --seconds


@dataclass(frozen=True)
class Suite:
    """Variants and workloads that answer one question."""

    description: str
    variants: tuple[str, ...]
    workloads: tuple[str, ...]
    clients: tuple[int, ...] | None = None  # None is each workload's own
    rounds: int = 9
    apart: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # variants of one workload
    repeats: Mapping[str, int] = field(default_factory=dict)  # multiples of rounds, for a noisy one
    clients_of: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # one workload's


# On every server, so that nothing runs in the background of one while another is measured.
COMMON_SETTINGS = {
    "shared_buffers": "256MB",
    "max_connections": "200",
    "max_prepared_transactions": "200",
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "min_wal_size": "1GB",
    "max_wal_size": "1GB",
}
# WAL buffers as large as the default ring.  A server with a ring keeps nvwal's own default.
RINGLESS_SETTINGS = {"wal_buffers": "64MB"}

# nvwal without a ring.  The synchronous baselines load it too: a stock
# walsender can miss a wake-up and stall, which would flatter the ring.
LOADED = {"shared_preload_libraries": "nvwal"}
ARCHIVING = {"archive_mode": "on", "archive_command": "cat %p > /dev/null"}
# 15 has no debug_io_direct, and takes O_DIRECT only with wal_level = minimal.
STOCK_DIRECT = {"wal_sync_method": "open_datasync"} | (
    {} if MAJOR == 15 else {"debug_io_direct": "wal"}
)
STOCK = ("disk", "disk-dsync")
SLOW_STOCK = ("slow", "slow-dsync", "slow-delay")


def method(name: str, **more: str) -> dict[str, str]:
    # A benchmark has no data to lose to a write-back cache.
    return {**LOADED, "nvwal.write_method": name, "nvwal.assume_persistent_cache": "on", **more}


PARTIAL = {"nvwal.partial_page_writes": "on"}
RING = Node(ring="device")
RING_BASELINES = ("disk", "device", "async")
SYNC_DISK = Node(settings=LOADED)
SYNC_SLOW = Node(wal="slow", settings=LOADED)
REPLICATED = Node(ring="replicated")
REPLICATED_SLOW = Node(ring="replicated", wal="slow")
SYNC_DEVICE = Node(wal="device", settings=LOADED)
CLOUD_STOCK = Node(wal="slow", data="slow")
CLOUD_BLOCK = replace(CLOUD_STOCK, ring="block")
UNPATCHED = replace(CLOUD_BLOCK, unpatched=True)
UNPATCHED_STOCK = replace(UNPATCHED, ring=None)
UNPATCHED_STANDBY = Node(unpatched=True)


def publishers(ours: str, stock: str, our_node: Node, stock_node: Node) -> dict[str, Variant]:
    """Two variants again, each with a subscriber of either kind."""
    return {
        f"pub-{stock}": Variant(
            f"{stock}, with a subscriber", stock_node, subscriber="asynchronous"
        ),
        f"pub-{ours}": Variant(
            f"{ours}, with a subscriber", our_node, None, (f"pub-{stock}", ours), "asynchronous"
        ),
        f"pub-sync-{stock}": Variant(
            f"{stock}, with a synchronous subscriber", stock_node, subscriber="synchronous"
        ),
        f"pub-sync-{ours}": Variant(
            f"{ours}, with a synchronous subscriber",
            our_node,
            None,
            (f"pub-sync-{stock}",),
            "synchronous",
        ),
    }


def with_and_without_ring(prefix: str, variant: Variant) -> dict[str, Variant]:
    """A variant whose primary is unpatched, and its baseline, which does not load nvwal."""
    stock = f"{prefix}-stock"
    return {
        stock: replace(
            variant, description=f"stock, {variant.description}", primary=UNPATCHED_STOCK
        ),
        f"{prefix}-unpatched": replace(
            variant, description=f"unpatched, {variant.description}", baselines=(stock,)
        ),
    }


def at_distance(round_trip_us: int) -> dict[str, Variant]:
    """Stock and replicated rings, with a synchronous standby that far away."""
    stock, ours = replace(CLOUD_STOCK, settings=LOADED), replace(CLOUD_STOCK, ring="replicated")
    where = f"on simulated disks, {round_trip_us / 1000:g} ms apart"
    baseline = f"sync-cloud-{round_trip_us}"
    return {
        baseline: Variant(
            f"synchronous standby, {where}", stock, stock, round_trip_us=round_trip_us
        ),
        f"sync-replicated-{round_trip_us}": Variant(
            f"replicated rings, {where}", ours, ours, (baseline,), round_trip_us=round_trip_us
        ),
    }


DISTANT = {**at_distance(200), **at_distance(1000)}

# Measured in this order, so a variant sits beside its closest rivals.
VARIANTS = {
    "direct": Variant("write method direct", Node(settings=method("direct")), baselines=STOCK),
    "direct-partial": Variant(
        "direct, with partial page writes",
        Node(settings=method("direct", **PARTIAL)),
        baselines=STOCK,
    ),
    "mmap": Variant("write method mmap", Node(settings=method("mmap")), baselines=STOCK),
    "disk-dsync": Variant("open_datasync and debug_io_direct", Node(settings=STOCK_DIRECT)),
    "open-direct": Variant(
        "write method open_direct", Node(settings=method("open_direct")), baselines=STOCK
    ),
    "disk": Variant("pg_wal on disk", Node()),
    "device-mmap": Variant(
        "write method mmap, with pg_wal on the ring's device",
        Node(wal="device", settings=method("mmap")),
        baselines=("device", "ring"),
    ),
    "device": Variant("pg_wal on the ring's device", Node(wal="device")),
    "ring": Variant("the ring, mapped", RING, baselines=RING_BASELINES),
    "async": Variant("synchronous_commit = off", Node(settings={"synchronous_commit": "off"})),
    "staged": Variant(
        "the ring, staged",
        Node(ring="device", settings={"nvwal.mode": "staged"}),
        baselines=(*RING_BASELINES, "disk-dsync"),
    ),
    "volatile": Variant("a volatile ring", Node(ring="volatile"), baselines=(*STOCK, "async")),
    "direct-archive": Variant(
        "direct, archiving",
        Node(settings=method("direct", **ARCHIVING)),
        baselines=("disk-archive", "dsync-archive"),
    ),
    "disk-archive": Variant("pg_wal on disk, archiving", Node(settings=ARCHIVING)),
    "open-direct-archive": Variant(
        "open_direct, archiving",
        Node(settings=method("open_direct", **ARCHIVING)),
        baselines=("disk-archive", "dsync-archive"),
    ),
    "dsync-archive": Variant(
        "open_datasync and debug_io_direct, archiving",
        Node(settings={**STOCK_DIRECT, **ARCHIVING}),
    ),
    "disk-delay": Variant("commit_delay of 50 us", Node(settings={"commit_delay": "50"})),
    "one-disk": Variant(
        "a block ring and pg_wal, both on disk",
        Node(ring="block"),
        baselines=(*STOCK, "disk-delay"),
    ),
    "slow-dsync": Variant(
        "the simulated disk, with open_datasync and debug_io_direct",
        Node(wal="slow", settings=STOCK_DIRECT),
    ),
    "one-slow": Variant(
        "a block ring and pg_wal, both on the simulated disk",
        Node(ring="slow", wal="slow"),
        baselines=SLOW_STOCK,
    ),
    "slow": Variant("pg_wal on the simulated disk", Node(wal="slow")),
    "block": Variant(
        "a block ring on disk, and pg_wal on the simulated disk",
        Node(ring="block", wal="slow"),
        baselines=SLOW_STOCK,
    ),
    "slow-delay": Variant(
        "the simulated disk, with commit_delay of 200 us",
        Node(wal="slow", settings={"commit_delay": "200"}),
    ),
    "sync-disk": Variant("synchronous standby, pg_wal on disk on both", SYNC_DISK, SYNC_DISK),
    "sync-replicated": Variant(
        "synchronous standby, replicated rings on both", REPLICATED, REPLICATED, ("sync-disk",)
    ),
    "sync-ring": Variant(
        "synchronous standby, rings on both", RING, RING, baselines=("sync-disk", "sync-device")
    ),
    "sync-device": Variant(
        "synchronous standby, pg_wal on the ring's device on both", SYNC_DEVICE, SYNC_DEVICE
    ),
    "sync-ring-primary": Variant(
        "synchronous standby, a ring on the primary alone",
        RING,
        SYNC_DISK,
        baselines=("sync-disk", "sync-device"),
    ),
    "sync-slow-both": Variant(
        "replicated rings on both, before simulated disks",
        REPLICATED_SLOW,
        REPLICATED_SLOW,
        ("sync-slow",),
    ),
    "sync-slow": Variant("synchronous standby, simulated disks on both", SYNC_SLOW, SYNC_SLOW),
    "sync-slow-primary": Variant(
        "a replicated ring on the primary alone, before simulated disks",
        REPLICATED_SLOW,
        SYNC_SLOW,
        ("sync-slow",),
    ),
    **DISTANT,
    "cloud-one": Variant(
        "the cluster and a block ring, all on the simulated disk",
        Node(ring="slow", wal="slow", data="slow"),
        baselines=("cloud",),
    ),
    "cloud": Variant("the cluster on the simulated disk", CLOUD_STOCK),
    "cloud-block": Variant(
        "the cluster on the simulated disk, and a block ring on disk",
        CLOUD_BLOCK,
        baselines=("cloud", "cloud-peer", "cloud-async", "stock"),
    ),
    "cloud-block-1gb": Variant(
        "as cloud-block, with a ring of 1GB",
        replace(CLOUD_BLOCK, settings={"nvwal.size": "1GB"}),
        baselines=("cloud",),
    ),
    "unpatched": Variant(
        "as cloud-block, on an unpatched server", UNPATCHED, baselines=("cloud-block", "stock")
    ),
    "stock": Variant("as cloud, on an unpatched server", UNPATCHED_STOCK),
    "cloud-peer": Variant(
        "the cluster on the simulated disk, and pg_wal on disk",
        Node(data="slow"),
        baselines=("cloud",),
    ),
    "cloud-async": Variant(
        "the cluster on the simulated disk, with synchronous_commit = off",
        Node(wal="slow", data="slow", settings={"synchronous_commit": "off"}),
        baselines=("cloud",),
    ),
    **publishers("ring", "disk", RING, SYNC_DISK),
    **publishers("block", "slow", Node(ring="block", wal="slow"), SYNC_SLOW),
    **with_and_without_ring(
        "standby",
        Variant(
            "with an asynchronous standby",
            UNPATCHED,
            UNPATCHED_STANDBY,
            standby_is_synchronous=False,
        ),
    ),
    **with_and_without_ring(
        "pub", Variant("with a subscriber", UNPATCHED, subscriber="asynchronous")
    ),
    **with_and_without_ring(
        "sync", Variant("with a synchronous standby", UNPATCHED, UNPATCHED_STANDBY)
    ),
}


def inserts(width: int) -> Workload:
    return Workload(
        f"inserts of {width}-byte rows",
        clients=(8,),
        script=f"INSERT INTO rows_{width} VALUES (repeat('x', {width}));",
        setup=(f"CREATE TABLE rows_{width} (payload text)",),
        before_round=(f"TRUNCATE rows_{width}", "CHECKPOINT"),
    )


TWO_PHASE_BATCH = 20


def two_phase_script() -> str:
    """No procedure can do this.  The name is fixed, so it is for one client."""
    sync = "" if MAJOR == 15 else "\\syncpipeline\n"
    once = "BEGIN;\nINSERT INTO two_phase_rows VALUES (1);\nPREPARE TRANSACTION 'bench';\n"
    body = f"{once}{sync}COMMIT PREPARED 'bench';\n{sync}" * TWO_PHASE_BATCH
    return f"\\startpipeline\n{body}\\endpipeline\n" if sync else body


# Leave segments for the rounds to write in, as on a server that has run for a while.
RECYCLE_SEGMENTS = (
    "SELECT count(pg_logical_emit_message(true, '', repeat('x', 1048576)))"
    " FROM generate_series(1, 96)",
    "CHECKPOINT",
)


def sysbench(test: str) -> Workload:
    return Workload(
        f"sysbench's {test}",
        clients=(8,),
        sysbench=test,
        setup=("ANALYZE", *RECYCLE_SEGMENTS),
        before_round=("VACUUM",),
        length=2,
    )


def bulk_insert(width: int) -> str:
    return f"INSERT INTO bulk_rows SELECT repeat('x', {width}) FROM generate_series(1, 20000);"


def beside_bulk(description: str, recycle: str) -> Workload:
    return Workload(
        f"600 inserts a second, beside 5 of 20,000 rows, {description}",
        clients=(4,),
        script="INSERT INTO small_rows VALUES (1);",
        setup=("CREATE TABLE small_rows (id int)", "CREATE TABLE bulk_rows (payload text)"),
        before_round=("TRUNCATE small_rows, bulk_rows", "SELECT pg_switch_wal()", "CHECKPOINT"),
        is_bulk=True,
        rate=600,
        beside=Beside(bulk_insert(140), 5),
        settings={"wal_recycle": recycle},
        length=4,
    )


# pg_stat_replication's lag starts at the flush of pg_wal, so it would miss the wait for the drain.
# Looking once a millisecond adds about half of one, to every variant alike.
WATCH_LAG = """CREATE FUNCTION watch_lag(seconds float) RETURNS SETOF int LANGUAGE plpgsql AS $$
    DECLARE
        newest timestamptz := now();
        sent_at timestamptz;
    BEGIN
        WHILE clock_timestamp() < now() + make_interval(secs => seconds) LOOP
            FOR sent_at IN SELECT sent FROM lag_rows WHERE sent > newest ORDER BY sent LOOP
                RETURN NEXT extract(epoch FROM clock_timestamp() - sent_at) * 1e6;
                newest := sent_at;
            END LOOP;
            PERFORM pg_sleep(0.001);
        END LOOP;
    END $$"""

ENQUEUE = "INSERT INTO jobs (payload) SELECT repeat('x', 200)"
JOB_SCRIPT = f"""{ENQUEUE};
    UPDATE jobs SET is_taken = true
    WHERE id = (SELECT id FROM jobs WHERE NOT is_taken ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id \\gset
    DELETE FROM jobs WHERE id = :id;"""

APPLICATION_TABLES = """DO $$ BEGIN FOR n IN 1..40 LOOP
        EXECUTE format('CREATE TABLE application.t%s
            (id serial PRIMARY KEY, name text UNIQUE, payload text)', n);
        EXECUTE format('INSERT INTO application.t%s (name, payload)
            SELECT md5(i::text), repeat(''x'', 100) FROM generate_series(1, 2500) i', n);
    END LOOP; END $$"""

WORKLOADS = {
    "loop": Workload(
        "a server-side loop of INSERT; COMMIT",
        clients=(1,),
        script="CALL commit_loop(200);",
        commits_per_script=200,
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
    "two-phase": Workload(
        "a loop of INSERT; PREPARE TRANSACTION; COMMIT PREPARED, pipelined where pgbench can",
        clients=(1,),
        script=two_phase_script(),
        commits_per_script=TWO_PHASE_BATCH,
        setup=("CREATE TABLE two_phase_rows (id int)",),
        before_round=("TRUNCATE two_phase_rows", "CHECKPOINT"),
    ),
    "pgbench": Workload(
        "pgbench's default script, prepared",
        clients=(8,),
        scale=8,
        # Change every page once, or the first rounds would measure full-page images.
        setup=(
            *RECYCLE_SEGMENTS,
            "UPDATE pgbench_accounts SET abalance = 0 WHERE aid % 50 = 0",
            "VACUUM",
            "CREATE EXTENSION IF NOT EXISTS pg_prewarm",
            "SELECT pg_prewarm('pgbench_accounts'), pg_prewarm('pgbench_accounts_pkey')",
        ),
        before_round=("VACUUM pgbench_branches, pgbench_tellers",),
    ),
    "lag": Workload(
        "200 inserts a second; the latency is until a subscriber or standby has the row",
        clients=(2,),
        script="INSERT INTO lag_rows VALUES (clock_timestamp());",
        setup=("CREATE TABLE lag_rows (sent timestamptz)", WATCH_LAG),
        before_round=("TRUNCATE lag_rows", "CHECKPOINT"),
        rate=200,
        lag="SELECT (extract(epoch FROM arrived - sent) * 1e6)::int FROM lag_rows",
        standby_lag="SELECT watch_lag({seconds})",
    ),
    "insert-24": inserts(24),
    "insert-328": inserts(328),
    "insert-1900": inserts(1900),
    "copy": Workload(
        "COPY of 10,000 rows a commit",
        clients=(1,),
        script="COPY copied FROM 'rows.txt';",
        setup=(
            "CREATE TABLE copied (id int, payload text)",
            "COPY (SELECT n, repeat('x', 100) FROM generate_series(1, 10000) n)"
            " TO PROGRAM 'cat > rows.txt'",
        ),
        before_round=("TRUNCATE copied", "CHECKPOINT"),
        is_bulk=True,
    ),
    "restore": Workload(
        "pg_restore of 40 tables with 2,500 rows and two indexes each",
        clients=(2,),
        restores="application",
        setup=("CREATE SCHEMA application", APPLICATION_TABLES),
        before_round=("DROP SCHEMA application CASCADE", "CHECKPOINT"),
        is_bulk=True,
    ),
    "queue": Workload(
        "a job queue: add a job, take one with SKIP LOCKED, and delete it",
        clients=(8,),
        script=JOB_SCRIPT,
        commits_per_script=3,
        setup=(
            "CREATE TABLE jobs (id serial PRIMARY KEY, is_taken bool DEFAULT false, payload text)",
            "CREATE INDEX ON jobs (id) WHERE NOT is_taken",
        ),
        # More jobs than clients, so that each always finds one.
        before_round=(
            "TRUNCATE jobs",
            f"{ENQUEUE} FROM generate_series(1, 5000)",
            "ANALYZE jobs",
            "CHECKPOINT",
        ),
    ),
    "large": Workload(
        "pgbench's default script on 450MB, more than shared_buffers",
        clients=(8,),
        scale=30,
        setup=("CHECKPOINT",),
        before_round=("VACUUM pgbench_branches, pgbench_tellers",),
    ),
    "bulk-burst": beside_bulk("while pg_wal grows", "off"),
    "bulk-steady": beside_bulk("in recycled segments", "on"),
    "read-write": sysbench("oltp_read_write"),
    "write-only": sysbench("oltp_write_only"),
    "checkpoints": Workload(
        "pgbench's default script on ten times shared_buffers, with a checkpoint a second",
        clients=(8,),
        scale=21,
        setup=("CHECKPOINT",),
        before_round=("VACUUM pgbench_branches, pgbench_tellers",),
        beside=Beside("CHECKPOINT;", 1),
        settings={"shared_buffers": "32MB"},
        length=3,
    ),
}
WORKLOADS["fixed-rate"] = replace(
    WORKLOADS["checkpoints"],
    description="1,000 of pgbench's default script a second, across a checkpoint",
    rate=1000,
    beside=Beside("\\sleep 1 s\nCHECKPOINT;", once=True),
    settings={"shared_buffers": "128MB"},
    length=4,
)
# Stock cannot keep up this rate, so with its backlog the slowest commit would only show the
# length of the round.  The large max_wal_size keeps checkpoints out of it.
WORKLOADS["outrun"] = replace(
    WORKLOADS["bulk-steady"],
    description="200 inserts a second, beside a writer of 20MB transactions at full speed",
    rate=200,
    counts_backlog=False,
    beside=Beside(bulk_insert(1000)),
    settings={"min_wal_size": "4GB", "max_wal_size": "4GB"},
    length=8,  # time to get a whole ring of 1GB ahead
)
WORKLOADS["page-images"] = replace(
    WORKLOADS["large"],
    description="pgbench's default script after a checkpoint, when most commits log a whole page",
    scale=20,
    setup=RECYCLE_SEGMENTS,
    settings={"shared_buffers": "512MB"},
)
WORKLOADS["undrained"] = replace(
    WORKLOADS["page-images"],
    description="as page-images, watching the age of the oldest undrained commit",
    watches_drain=True,
    length=2,
)
WORKLOADS["selects"] = replace(
    WORKLOADS["pgbench"], description="pgbench's selects", clients=(2,), builtin="select-only"
)
# At a rate that stock can keep up, so that every variant has the same writes to do.
WORKLOADS["selects-beside"] = replace(
    WORKLOADS["selects"],
    description="pgbench's selects, beside 1,000 of its default script a second",
    beside=Beside(None, 1000, clients=8),
    length=2,
)
WORKLOADS["hot-rows"] = replace(
    WORKLOADS["pgbench"],
    description="pgbench's default script, with 12 clients that fight over two rows",
    clients=(12,),
    scale=2,
)
WORKLOADS["restore-large"] = replace(
    WORKLOADS["restore"],
    description="pg_restore of 160 such tables",
    setup=("CREATE SCHEMA application", APPLICATION_TABLES.replace("1..40", "1..160")),
)
WORKLOADS["sessions"] = Workload(
    "Django: requests that each create or change a session", clients=(4,), program="sessions"
)
WORKLOADS["jobs"] = Workload(
    "Procrastinate: defer empty jobs, and run them", clients=(2,), program="jobs"
)
WORKLOADS["migrations"] = Workload(
    "Wagtail's migrations of an empty database",
    clients=(1,),
    program="migrations",
    before_round=("DROP SCHEMA public CASCADE", "CREATE SCHEMA public"),
)
SELECTS = ("selects", "selects-beside")
MIXES = ("bulk-burst", "bulk-steady", "read-write", "write-only", "checkpoints")
CLOUD = ("cloud-one", "cloud", "cloud-block", "cloud-peer", "cloud-async")
WITHOUT_HOOK = tuple(name for name, variant in VARIANTS.items() if variant.primary.unpatched)
WITH_HOOK = tuple(name for name in VARIANTS if name not in WITHOUT_HOOK)
# The variants of each workload, in the suite "unpatched".
UNPATCHED_PLAN = {
    **dict.fromkeys(
        ("loop", "pgbench", "read-write", "write-only"), ("cloud-block", "unpatched", "stock")
    ),
    **dict.fromkeys(SELECTS, ("unpatched", "stock")),
    "lag": ("standby-stock", "standby-unpatched", "pub-stock", "pub-unpatched"),
    "insert-24": ("sync-stock", "sync-unpatched"),
}

RINGS = ("disk", "device", "ring", "async", "staged")
SUITES = {
    "quick": Suite("the ring against its baselines, in 5 minutes", RINGS, ("loop", "pgbench")),
    "full": Suite(
        "the plain workloads, with 1 to 128 clients",
        RINGS,
        ("loop", "pgbench", "insert-24", "insert-328", "insert-1900", "copy", "large"),
        (1, 2, 8, 32, 128),
        5,
    ),
    "mixes": Suite(
        "real mixes on a simulated cloud volume, and the loop on persistent memory, as root",
        ("ring", "async", *CLOUD),
        ("loop", *MIXES, "queue", "copy", "restore"),
        rounds=5,
        apart={"loop": ("ring", "async")},
        repeats={"loop": 9},
    ),
    "unpatched": Suite(
        "an unpatched server against the hook and stock, on a simulated cloud volume, as root",
        ("cloud-block", *WITHOUT_HOOK),
        tuple(UNPATCHED_PLAN),
        rounds=7,
        apart=UNPATCHED_PLAN,
        repeats=dict.fromkeys((*SELECTS, "insert-24"), 2),
        clients_of={"pgbench": (2, 8, 128)},
    ),
    "standby": Suite(
        "synchronous replication", ("sync-disk", "sync-ring", "sync-device"), ("loop",)
    ),
    "replicated": Suite(
        "replicated rings against stock with a synchronous standby, as root",
        ("sync-disk", "sync-replicated", "sync-slow-both", "sync-slow", "sync-slow-primary"),
        ("loop", "insert-24"),
        rounds=5,
    ),
    "distance": Suite(
        "pgbench on replicated rings, over a simulated network of 0.2 and 1 ms, as root",
        tuple(DISTANT),
        ("pgbench",),
        (2, 8),
        5,
    ),
    "logical": Suite(
        "a subscriber's lag, a synchronous one's commit rate, and what a slot costs, as root",
        ("ring", "block", *(name for name in WITH_HOOK if name.startswith("pub-"))),
        ("lag", "insert-24"),
        rounds=5,
    ),
    "block": Suite(
        "block rings against stock at its best, as root",
        (*STOCK, "disk-delay", "one-disk", "slow-dsync", "one-slow", "slow", "block", "slow-delay"),
        ("insert-24", "pgbench", "insert-1900"),
        (1, 4, 8, 32, 128),
        5,
    ),
    "no-pmem": Suite(
        "the other media, and the write methods",
        tuple(
            name
            for name in WITH_HOOK
            if name != "ring" and not name.startswith(("device", "sync-", "pub-", "cloud"))
        ),
        ("loop",),
        rounds=7,
    ),
}
