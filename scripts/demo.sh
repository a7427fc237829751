#!/bin/bash
# Show nvwal on a throwaway cluster: the speed, a crash, and a standby's reads.
#
# Usage: stage.sh --ring scripts/demo.sh [SECONDS-PER-RUN]

source "$(dirname "$0")/lib.sh"

[[ -n ${NVWAL_STAGE:-} && -n ${NVWAL_RING_DIR:-} ]] || die "this script needs a stage" "Run \"make demo\"."
seconds=${1:-4}
work=$NVWAL_STAGE/work
logs=$NVWAL_STAGE/logs
export PGHOST=$work PGUSER=demo PGDATABASE=postgres PGPORT=5432
declare -A ports=([primary]=5432 [standby]=5433) pids=()

heading() {
	printf '\n== %s\n' "$*"
}

sql() {
	psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --pset pager=off --pset footer=off "$@"
}

value() {
	sql --no-align --tuples-only --command "$1"
}

# The server is our child, so that we can wait for it once it is killed.
start() {
	local log=$logs/$1.log
	"${as_server_user[@]}" postgres -D "$work/$1" -p "${ports[$1]}" >"$log" 2>&1 &
	pids[$1]=$!
	until pg_isready --quiet --port "${ports[$1]}"; do
		kill -0 "${pids[$1]}" 2>/dev/null || die_with_log "$log" "the $1 did not start"
		sleep 0.1
	done
}

stop() {
	kill -INT "${pids[$1]}"
	wait "${pids[$1]}"
}

# Kill the postmaster and all its children, leaving none a chance to write.
kill_primary() {
	local postmaster=${pids[primary]} children child
	kill -STOP "$postmaster"
	mapfile -t children < <(pgrep --parent "$postmaster")
	kill -KILL "$postmaster" "${children[@]}"
	wait "$postmaster" || true
	for child in "${children[@]}"; do
		while [[ -e /proc/$child/exe ]]; do sleep 0.05; done
	done
} 2>/dev/null

show_nvwal_log() {
	sed -n 's/^\(LOG\|WARNING\):  \(.*\(nvwal \|\<ring\>\).*\)/   server \1: \2/p' "$logs/primary.log"
}

# tps PGBENCH-OPTION...
tps() {
	pgbench --no-vacuum --protocol prepared --time "$seconds" "$@" 2>>"$logs/pgbench.log" |
		sed -n 's/^tps = \([0-9]*\).*/\1/p' ||
		die_with_log "$logs/pgbench.log" "pgbench failed"
}

# Set default_tps and insert_tps.
measure() {
	sql --command VACUUM --command CHECKPOINT
	default_tps=$(tps)
	insert_tps=$(tps --file "$work/insert.sql")
}

# compare LABEL TPS [TPS-WITHOUT-THE-RING]
compare() {
	awk -v label="$1" -v tps="$2" -v before="${3:-}" 'BEGIN {
		printf "   %-26s %7d commits/s%s\n", label, tps, before ? sprintf("  (%.1f times)", tps / before) : ""
	}'
}

introduce() {
	if [[ $NVWAL_MEDIUM == emulated ]]; then
		heading "The ring is on EMULATED persistent memory, in $(dirname "$NVWAL_RING_DIR")"
		echo "   It runs the same code and survives a killed server, but not a power cut."
		echo "   To use real persistent memory, set NVWAL_DIR to a directory on a DAX filesystem."
	else
		heading "The ring is in $(dirname "$NVWAL_RING_DIR"), as medium \"$NVWAL_MEDIUM\""
	fi
}

create_cluster() {
	"${as_server_user[@]}" initdb --auth trust --username demo --no-sync --locale C --encoding UTF8 \
		--pgdata "$work/primary" >"$logs/initdb.log" 2>&1 ||
		die_with_log "$logs/initdb.log" "could not run initdb"
	cat >>"$work/primary/postgresql.conf" <<-CONF
		listen_addresses = ''
		unix_socket_directories = '$work'
		unix_socket_permissions = 0700
		log_line_prefix = ''
		autovacuum = off
		track_wal_io_timing = on
	CONF
	start primary
	pgbench --initialize --scale 2 >"$logs/pgbench.log" 2>&1 || die_with_log "$logs/pgbench.log" "pgbench failed"
	sql --command 'CREATE TABLE events (id int)' --command 'CREATE TABLE acknowledged (id int PRIMARY KEY)'
	echo 'INSERT INTO events VALUES (1);' >"$work/insert.sql"
}

turn_on_nvwal() {
	local directory=${NVWAL_RING_DIR//\\/\\\\}
	stop primary
	cat >>"$work/primary/postgresql.conf" <<-CONF
		shared_preload_libraries = 'nvwal'
		nvwal.directory = '${directory//\'/\'\'}'
		nvwal.medium = '$NVWAL_MEDIUM'
		nvwal.size = 16MB
	CONF
	start primary
	show_nvwal_log
	sql --command 'CREATE EXTENSION nvwal'
}

show_speed() {
	local default_before insert_before
	heading "pgbench without the ring: one client, $seconds s a run"
	create_cluster
	measure
	default_before=$default_tps insert_before=$insert_tps
	compare "default script" "$default_tps"
	compare "one INSERT" "$insert_tps"

	heading "The same cluster with the ring"
	turn_on_nvwal
	measure
	[[ $(value 'SELECT ring_commits > 0 FROM pg_stat_nvwal') == t ]] ||
		die "the ring was not in use: $(value 'SELECT inactive_reason FROM nvwal_status')"
	compare "default script" "$default_tps" "$default_before"
	compare "one INSERT" "$insert_tps" "$insert_before"
	echo "   Single runs are noisy; \"make bench\" measures properly."
}

# Commit 1, 2, 3... until the server dies, printing each once it is acknowledged.
commit_until_killed() {
	seq inf | sed 's/.*/INSERT INTO acknowledged VALUES (&);\n\\echo &/' | sql || true
} 2>/dev/null

show_crash() {
	local from wal_writer client acknowledged in_pg_wal recovered
	heading "Killing the server under load, with SIGKILL"
	from=$(value 'SELECT pg_current_wal_insert_lsn()')
	wal_writer=$(value "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
	commit_until_killed >"$work/acknowledged" &
	client=$!
	sleep 1
	echo "   The WAL writer is paused just before, so that the last commits are only in the ring."
	kill -STOP "$wal_writer"
	sleep 0.3
	kill_primary
	wait "$client"

	acknowledged=$(wc -l <"$work/acknowledged")
	in_pg_wal=$(pg_waldump --path "$work/primary" --start "$from" --rmgr Transaction 2>/dev/null |
		grep -c 'desc: COMMIT' || true)
	start primary
	show_nvwal_log
	recovered=$(value "SELECT count(*) FROM acknowledged WHERE id <= $acknowledged")
	printf '   %-34s %7d\n' "commits acknowledged" "$acknowledged" \
		"commits in pg_wal after the kill" "$in_pg_wal" "acknowledged and recovered" "$recovered"
	((acknowledged > 0)) || die "no commit was acknowledged before the kill"
	((recovered == acknowledged)) || die "$((acknowledged - recovered)) acknowledged commits were lost"
	echo "   Every acknowledged commit came back."
}

show_standby() {
	heading "pg_stat_nvwal after more pgbench, with a standby attached"
	"${as_server_user[@]}" pg_basebackup --pgdata "$work/standby" --write-recovery-conf --checkpoint fast --no-sync
	start standby
	local deadline=$((SECONDS + 60))
	until [[ $(value "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == 1 ]]; do
		((SECONDS < deadline)) || die_with_log "$logs/standby.log" "the standby did not start streaming"
		sleep 0.1
	done
	value 'SELECT pg_stat_nvwal_reset()' >/dev/null
	tps >/dev/null
	sql --expanded --tuples-only --command 'SELECT * FROM pg_stat_nvwal' | sed -e '/^$/d' -e 's/^/   /'
	echo "   hit_ratio is the share of the standby's WAL that was read from the ring, not from pg_wal."
	stop standby
}

introduce
show_speed
show_crash
show_standby
stop primary
