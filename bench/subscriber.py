"""A logical subscriber to all of a server's tables."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import ExitStack

import places
from catalog import Variant
from failure import BenchError
from server import Server, run

TIMEOUT_SECONDS = 120

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


class Subscriber:
    def __init__(self, publisher: Server, variant: Variant) -> None:
        self.publisher = publisher
        self.server = Server(f"{publisher.name}-subscriber", variant.primary, publisher.site)
        self.is_synchronous = variant.subscriber == "synchronous"

    def start(self, overrides: Mapping[str, str], cleanup: ExitStack) -> None:
        places.provide_for(self.server, cleanup)
        self.server.create()
        self.server.start({"wal_retrieve_retry_interval": "100ms", **overrides})
        self.publisher.sql("CREATE TABLE beats (id int)", "CREATE PUBLICATION bench FOR ALL TABLES")
        sockets = str(self.publisher.site.disk).replace("\\", "\\\\").replace("'", "\\'")
        conninfo = f"host='{sockets}' port={self.publisher.port} user=bench dbname=postgres"
        self._copy_definitions()
        run(
            *self.server.psql_command(f"--set=conninfo={conninfo}"),
            stdin="CREATE SUBSCRIPTION bench CONNECTION :'conninfo' PUBLICATION bench"
            f" WITH (synchronous_commit = {'local' if self.is_synchronous else 'off'})",
        )
        if self.is_synchronous:
            self.publisher.sql(
                "ALTER SYSTEM SET synchronous_standby_names = bench", "SELECT pg_reload_conf()"
            )

    def follow_new_tables(self) -> None:
        self._copy_definitions()
        self.server.sql("ALTER SUBSCRIPTION bench REFRESH PUBLICATION")

    def catch_up(self) -> None:
        beats = "SELECT count(*) FROM beats"
        copying = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'"
        sent = self.publisher.sql("INSERT INTO beats DEFAULT VALUES", beats)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.server.sql(beats, copying).split() != [sent, "0"]:
            if time.monotonic() > deadline:
                raise BenchError(
                    f'"{self.server.name}" does not catch up',
                    "See its log.  A subscriber needs a workload that only inserts.",
                )
            time.sleep(0.02)

    def _copy_definitions(self) -> None:
        """Each table gets one more column, for when its rows came."""
        known = self.server.sql(TABLES).split()
        for table in set(self.publisher.sql(TABLES).split()).difference(known):
            dump = run("pg_dump", *self.publisher.address, "-s", f"--table={table}", "postgres")
            run(*self.server.psql_command(), stdin=dump)
            self.server.sql(
                f"ALTER TABLE {table} ADD arrived timestamptz DEFAULT clock_timestamp()"
            )
