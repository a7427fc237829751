#!/bin/bash
# Build the Containerfile, which has a server with the hook, on a minimal Debian, and use
# the image with Podman.  The containers have no network.

source "$(dirname "$0")/podman.sh"

ring=(-c nvwal.directory=/var/lib/postgresql/nvwal -c nvwal.medium=block)
name="Zoë's \"shop\"" password='s3cret $ word'

# container OPTION... IMAGE [ARGUMENT...]
container() {
	podman run "${limits[@]}" --network none --volume "$top/volume:/var/lib/postgresql" "$@"
}

# Over TCP, which the server of the first start does not listen on.
sql() {
	podman exec --env "PGPASSWORD=$password" database \
		psql -XAtqw --host 127.0.0.1 --username owner --dbname "$name" --command "$1"
}

start() {
	local try
	container --detach --replace --name database "$@" nvwal "${ring[@]}" -c bgwriter_lru_maxpages=0
	for ((try = 0; try < 120; try++)); do
		! sql SELECT || return 0
		sleep 1
	done
	podman logs database
	return 1
}

# wal_writer_pid [CONDITION]
wal_writer_pid() {
	sql "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter' AND ${1:-true}"
}

# The WAL writer must be stopped while it is idle, and so holds no lock.
kill_with_commits_in_ring() {
	local pid
	sql CHECKPOINT
	pid=$(wal_writer_pid)
	until podman exec database bash -c "kill -STOP $pid" && [[ $(wal_writer_pid "wait_event_type = 'Activity'") ]]; do
		podman exec database bash -c "kill -CONT $pid"
	done
	sql "DO \$\$ BEGIN FOR i IN 1..100 LOOP INSERT INTO t VALUES ('never' || ' drained'); COMMIT; END LOOP; END \$\$"
	check "the container is killed" podman kill database
	check "with commits that pg_wal lacks" test -z "$(grep -rl 'never drained' "volume/$PG_MAJOR/docker/pg_wal")"
}

mkdir -p volume scripts "$cache/ccache"
import_debian
quietly "Building the image" podman build "${limits[@]}" --network host --layers=false --tag nvwal \
	--build-arg BASE=localhost/base --build-arg "PG_MAJOR=$PG_MAJOR" \
	--volume "$cache/ccache:/var/cache/nvwal/ccache" "$checkout"

check "it has what CloudNativePG needs on PATH" container --rm --user 999 nvwal bash -c \
	'type initdb postgres pg_ctl pg_controldata pg_basebackup pg_rewind du pg_nvwal'
check "and every library" container --rm nvwal bash -c \
	'! ldd /opt/nvwal/bin/* /opt/nvwal/lib/postgresql/*.so | grep "not found"'
check "a first start needs a password" refuses 'Set POSTGRES_PASSWORD' container --rm nvwal
mkdir old
check "a volume where older images have it is refused" refuses 'has a cluster or a volume' \
	container --rm --volume "$top/old:/var/lib/postgresql/data" --env POSTGRES_PASSWORD=x nvwal

echo 'SELECT 1 / 0' >scripts/1.sql
first=(--volume "$top/scripts:/docker-entrypoint-initdb.d" --env POSTGRES_USER=owner --env "POSTGRES_DB=$name"
	--volume "$top/password:/password" --env POSTGRES_PASSWORD_FILE=/password
	--env "POSTGRES_INITDB_ARGS=--auth-host scram-sha-256 --locale-provider icu --icu-locale 'de'")
echo "$password" >password
check "a failing init script stops the start" refuses 'division by zero' container --rm "${first[@]}" nvwal
check "and the next one too" refuses 'first start did not finish' container --rm "${first[@]}" nvwal

rm -r volume/*
echo 'CREATE EXTENSION nvwal; CREATE TABLE t (note text)' >scripts/1.sql
echo "INSERT INTO t VALUES ('gzip')" | gzip >scripts/2.sql.gz
echo "docker_process_sql -c \"INSERT INTO t VALUES ('shell')\"" >scripts/3.sh
check "the first start" start "${first[@]}"
check "runs the init scripts" prints $'gzip\nshell' sql 'TABLE t'
check "and takes initdb's options" prints i sql 'SELECT DISTINCT datlocprovider FROM pg_database'
check "the ring is active" prints 't|block' sql 'SELECT active, medium FROM nvwal_status'
password=wrong check "a wrong password is refused" refuses 'password authentication failed' sql SELECT

kill_with_commits_in_ring
check "a new container starts on the volume" start "${first[@]}"
check "with every commit, and the init scripts' rows once" prints 102 sql 'SELECT count(*) FROM t'
check "podman stop" podman stop --time 60 database
check "drains the ring" test -z "$(ls volume/nvwal)"

# Kubernetes gives a volume to the pod's group at each start.
give_to_pod() {
	chgrp -R 4343 volume
	chmod -R g+rwX volume
}

say "With a UID that the image does not know, and a read-only root"
rm -r volume/*
give_to_pod
pod=(--user 4242:4343 --passwd=false --read-only --read-only-tmpfs=false --tmpfs /dev/shm --cap-drop all "${first[@]}")
check "the first start" start "${pod[@]}"
check "cannot write to the root" refuses 'Read-only file system' podman exec database touch /tmp/file
check "has a socket" podman exec database pg_isready --host /dev/shm
kill_with_commits_in_ring
give_to_pod
check "a new container starts, with a volume for /tmp" start "${pod[@]}" --tmpfs /tmp
check "has a socket where psql looks" podman exec database pg_isready
check "and every commit" prints '102|t' sql 'SELECT count(*), bool_and(active) FROM t, nvwal_status'
