#!/bin/bash
# Runs in a container, and does to a data directory what CloudNativePG's instance manager does.
# In place of a network, each server has a socket in /cluster/POD.  The WAL archive, and the
# settings of the manifest, are in /cluster too.
#
# Usage: instance.sh STEP [ARGUMENT...], where a step is one of the functions named step_*

set -euo pipefail
umask 077

# The operator's defaults, then the manifest's settings, then those that the operator fixes.
write_settings() {
	cat - /cluster/manifest.conf >"$PGDATA/custom.conf" <<-END
		archive_timeout = 5min
		dynamic_shared_memory_type = posix
		full_page_writes = on
		max_parallel_workers = 32
		max_replication_slots = 32
		max_worker_processes = 32
		shared_memory_type = mmap
		wal_keep_size = 512MB
		wal_level = logical
		wal_log_hints = on
	END
	cat >>"$PGDATA/custom.conf" <<-END
		archive_mode = on
		archive_command = 'test -e /cluster/clone-$POD || { cp %p /cluster/archive/new-$POD && mv /cluster/archive/new-$POD /cluster/archive/%f; }'
		cluster_name = db
		hot_standby = on
		restart_after_crash = off
		unix_socket_directories = '/controller/run, /cluster/$POD'

		# The test's own: with these, only the WAL writer moves commits from the ring to pg_wal.
		autovacuum = off
		bgwriter_lru_maxpages = 0
	END
	mkdir -p /controller/run "/cluster/$POD"
	chmod 700 "$PGDATA"
	rm -f "$PGDATA/postmaster.pid" /controller/run/.s.PGSQL.* "/cluster/$POD"/.s.PGSQL.*
}

# write_override PRIMARY
write_override() {
	cat >"$PGDATA/override.conf" <<-END
		primary_conninfo = 'host=/cluster/$1 user=postgres application_name=$POD'
		recovery_target_timeline = latest
		restore_command = 'cp /cluster/archive/%f %p'
	END
}

# follow PRIMARY
follow() {
	local slot=_cnpg_${POD//-/_}
	psql -Xq --host "/cluster/$1" --command "SELECT pg_create_physical_replication_slot('$slot', true)
		WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '$slot')"
	write_override "$1"
	echo "primary_slot_name = $slot" >>"$PGDATA/override.conf"
	touch "$PGDATA/standby.signal"
}

step_start() {
	write_settings
	pg_ctl start --timeout 120 --log "/cluster/$POD.log" || { tail -n 20 "/cluster/$POD.log" && exit 1; }
}

# step_initdb SQL
step_initdb() {
	initdb --username postgres --auth trust
	printf "include '%s'\n" custom.conf override.conf >>"$PGDATA/postgresql.conf"
	touch "$PGDATA/override.conf"
	step_start
	psql -X --command "$1"
	pg_ctl stop
}

# step_join PRIMARY
step_join() {
	pg_basebackup --host "/cluster/$1" --pgdata "$PGDATA" --checkpoint fast
	follow "$1"
}

step_promote() {
	pg_ctl promote
	psql -X --command CHECKPOINT
}

# step_rewind PRIMARY.  pg_rewind first runs crash recovery, in single-user mode.
step_rewind() {
	write_settings
	write_override "$1"
	pg_rewind --source-server "host=/cluster/$1 user=postgres" --target-pgdata "$PGDATA" --restore-target-wal
	follow "$1"
}

# step_restore_snapshot alone | archive LABEL-FILE | replica PRIMARY
step_restore_snapshot() {
	cd "$PGDATA"
	rm -f postmaster.pid postmaster.opts recovery.signal standby.signal
	find pg_{dynshmem,notify,replslot,serial,snapshots,stat_tmp,subtrans} -mindepth 1 -delete
	# A new cluster must not write to its source's archive.
	[[ $1 == replica ]] || touch "/cluster/clone-$POD"
	case $1 in
	replica) follow "$2" ;;
	archive)
		cp "$2" backup_label
		echo "restore_command = 'cp /cluster/archive/%f %p'" >override.conf
		touch recovery.signal
		step_start
		timeout 120 sh -c 'until psql -XAtc "SELECT pg_is_in_recovery()" | grep -x f; do sleep 0.2; done'
		pg_ctl stop
		;;
	esac
}

"step_$1" "${@:2}"
