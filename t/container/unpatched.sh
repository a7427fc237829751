#!/bin/bash
# Add nvwal to a stand-in for the official PostgreSQL image, and use the result with the
# commands of docs/containers.md.  The containers have no network.

source "$(dirname "$0")/podman.sh"

image=postgres-nvwal
heading='Adding nvwal to a stock image'

# The manual's command that begins with these words, on one line.
manual_command() {
	from_manual "$heading" sh | sed -z 's/\\\n//g' | grep -o "$1 .*"
}

# once IMAGE COMMAND...
once() {
	podman run "${limits[@]}" --rm --network none "$@"
}

# Every file of an image, with its owner and mode, and every checksum.
files_of() {
	once "$1" bash -c 'find / -xdev ! -path "/run/*" -printf "%p %y %U:%G %m %l\n"
		find /usr /etc /var -xdev -type f ! -name hostname ! -name hosts -exec cksum {} +' | sort
}

sql() {
	podman exec db psql -XAtq --username postgres --command "$1"
}

# start COMMAND: a "podman run".  The server of a first start does not listen on TCP.
start() {
	podman rm --force --ignore --time 0 db &&
		eval "${1/podman run/podman run ${limits[*]} --network none}" -c bgwriter_lru_maxpages=0 -c autovacuum=off \
			-c "listen_addresses=127.0.0.1" &&
		eventually podman exec db pg_isready --host 127.0.0.1 || { podman logs db && return 1; }
}

has_every_commit() {
	prints '100|5050' sql "SELECT count(*), sum(id) FROM t WHERE note = 'before the kill'" &&
		podman exec db pg_amcheck --username postgres --install-missing --heapallindexed postgres
}

build_on official "$image"
check "the image has its base's user, entry point and settings" same_settings official "$image"
files_of official >base.files
files_of "$image" >image.files
check "and each of its files, unchanged" prints '' echo "$(comm -23 base.files image.files)"
check "it has pg_nvwal on PATH" once "$image" pg_nvwal --version
check "and no compiler" once "$image" bash -c '! type cc gcc make'

prepare=(--volume "$checkout/scripts:/scripts:ro" --entrypoint bash)
check "a base with no server is refused" refuses 'has 0 PostgreSQL servers' \
	once "${prepare[@]}" base /scripts/image-files.sh prepare /added
check "and so is one whose headers no repository has" refuses 'Pull the newest image of PostgreSQL 15' \
	once "${prepare[@]}" official -c 'rm -r /etc/apt/sources.list* && /scripts/image-files.sh prepare /added'

run=$(manual_command 'podman run')
check "the manual's command starts a new cluster" start "$run"
check "and its query finds the ring active" eventually prints $'CREATE EXTENSION\nt' \
	eval "sql 'DROP EXTENSION IF EXISTS nvwal'; $(manual_command 'podman exec')"
sql 'CREATE TABLE t (id serial PRIMARY KEY, note text)'
check "some commits are only in the ring" \
	podman exec --interactive db timeout 120 bash -s 'before the kill' <"$here/commit-in-ring.sh"
check "the container is killed" podman kill db

without_volume=${run/--volume ring:\/var\/lib\/nvwal/}
check "a container without the ring's volume is refused" refuses 'ring file .* is missing' \
	eval "${without_volume/--detach --name db/--rm ${limits[*]} --network none}"
check "a container with it starts" start "$run"
check "with every commit" has_every_commit

check "podman stop" podman stop db
check "a container without the ring's volume then starts" start "$without_volume"
check "but makes no ring among its own files" prints 'f|' sql 'SELECT active, ring_file FROM nvwal_status'

sql 'DROP EXTENSION nvwal'
check "podman stop" podman stop db
check "the stock image opens the cluster" start "${run%%"$image"*} official"
check "with every commit" has_every_commit
