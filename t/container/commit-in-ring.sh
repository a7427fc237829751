#!/bin/bash
# Runs in a container.  Stop the WAL writer, commit 100 rows with this note to the table t,
# and fail unless pg_wal lacks them all.  The WAL writer is left stopped.
#
# Usage: commit-in-ring.sh NOTE

set -euo pipefail

sql() {
	psql -XAtq --username postgres --command "$1"
}

# wal_writer_pid [CONDITION]
wal_writer_pid() {
	sql "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter' AND ${1:-true}"
}

sql CHECKPOINT
pid=$(wal_writer_pid)

# It must be stopped while it is idle, and so holds no lock.
until kill -STOP "$pid" && grep -q '^State:.T' "/proc/$pid/status" &&
	[[ $(wal_writer_pid "wait_event_type = 'Activity'") ]]; do
	kill -CONT "$pid"
done
sql "DO \$\$ BEGIN FOR i IN 1..100 LOOP INSERT INTO t (note) VALUES ('$1'); COMMIT; END LOOP; END \$\$"
grep --files-with-matches --fixed-strings "$1" "$PGDATA"/pg_wal/0* && exit 1
(($? == 1))
