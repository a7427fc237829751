#!/bin/bash
# The container image's entry point: make a cluster at the first start, and run the
# server.  It takes the variables and init scripts of the official PostgreSQL image.

set -euo pipefail
shopt -s nullglob

volume=/var/lib/postgresql
unfinished=$PGDATA/first-start-unfinished

die() {
	printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
	exit 1
}

# read_variable NAME DEFAULT: from NAME, or from the file that NAME_FILE names.
read_variable() {
	local file=$1_FILE value=${!1:-}
	if [[ -n ${!file:-} ]]; then
		[[ -z $value ]] || die "both $1 and $file are set" "Set one of them."
		value=$(<"${!file}")
	fi
	export "$1=${value:-$2}"
	unset "$file"
}

# The directories for sockets that can be written, which on a read-only root may be just the last.
writable_socket_directories() {
	find /var/run/postgresql /tmp /dev/shm -maxdepth 0 -writable | paste -s -d ,
}

# Init scripts that are sourced may call this too, under the name that they know.
docker_process_sql() {
	PGHOSTADDR='' psql --no-psqlrc --no-password --set ON_ERROR_STOP=1 \
		--username "$POSTGRES_USER" --dbname "$POSTGRES_DB" "$@"
}

run_init_scripts() {
	local file
	for file in /docker-entrypoint-initdb.d/*; do
		echo "Init script $file"
		# shellcheck disable=SC1090 # the user's own
		case $file in
		*.sh) if [[ -x $file ]]; then "$file"; else set +u && source "$file" && set -u; fi ;;
		*.sql) docker_process_sql --file "$file" ;;
		*.sql.gz) gzip -dc "$file" | docker_process_sql ;;
		*.sql.xz) xz -dc "$file" | docker_process_sql ;;
		*.sql.zst) zstd -dc "$file" | docker_process_sql ;;
		*) echo "Ignored, because it is neither a shell script nor SQL" ;;
		esac
	done
}

# make_cluster SERVER-OPTION...
make_cluster() {
	local options
	[[ -n $POSTGRES_PASSWORD || ${POSTGRES_HOST_AUTH_METHOD:-} == trust ]] ||
		die "there is no cluster yet, and no password for its superuser" \
			"Set POSTGRES_PASSWORD or POSTGRES_PASSWORD_FILE."
	mapfile -t options < <(xargs --no-run-if-empty printf '%s\n' <<<"$POSTGRES_INITDB_ARGS")
	initdb --username "$POSTGRES_USER" --pwfile <(printf '%s\n' "$POSTGRES_PASSWORD") --no-instructions \
		${POSTGRES_INITDB_WALDIR:+--waldir "$POSTGRES_INITDB_WALDIR"} "${options[@]}"
	touch "$unfinished"
	echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >>"$PGDATA/pg_hba.conf"

	# Nobody outside may connect before the scripts have run.
	local sockets
	sockets=$(writable_socket_directories)
	local -x PGPASSWORD=$POSTGRES_PASSWORD PGHOST=${sockets%%,*}
	pg_ctl start --options "${*@Q} -c listen_addresses= -k $sockets -p ${PGPORT:-5432}"
	[[ $POSTGRES_DB == postgres ]] ||
		docker_process_sql --dbname postgres --set "name=$POSTGRES_DB" <<<'CREATE DATABASE :"name"'
	run_init_scripts
	pg_ctl stop
	rm "$unfinished"
	sync "$PGDATA"
}

[[ ${1:-} != -* ]] || set -- postgres "$@"
[[ ${1:-} == postgres && ! ${2:-} =~ ^(--help|-\?|--version|-V|--describe-config)$ ]] || exec "$@"

read_variable POSTGRES_PASSWORD ''
read_variable POSTGRES_USER postgres
read_variable POSTGRES_DB "$POSTGRES_USER"
read_variable POSTGRES_INITDB_ARGS ''

# A new, empty cluster in place of the one that was meant would look like lost data.
for other in "$volume/data" "$volume"/*/docker; do
	[[ -e $PGDATA/PG_VERSION || $PGDATA/ == "$other"/* ]] ||
		{ [[ ! -e $other/PG_VERSION ]] && ! mountpoint --quiet "$other"; } ||
		die "PGDATA \"$PGDATA\" is empty, but \"$other\" has a cluster or a volume" \
			"Mount the volume on $volume, or set PGDATA to the cluster's directory."
done

directories=("$PGDATA" ${POSTGRES_INITDB_WALDIR:+"$POSTGRES_INITDB_WALDIR"})
[[ ! -w $volume ]] || directories+=("$volume/nvwal")
mkdir -p "${directories[@]}"
if ((EUID == 0)); then
	find "${directories[@]}" ! -user postgres -exec chown --no-dereference postgres: {} +
	HOME=$volume exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
fi
chmod 700 "$PGDATA" || true # a volume may belong to someone else, and the server checks it

[[ ! -e $unfinished ]] ||
	die "the first start did not finish, so an init script may not have run" \
		"Empty \"$PGDATA\" to begin again, or delete \"$unfinished\" to keep the cluster as it is."
[[ -e $PGDATA/PG_VERSION ]] || make_cluster "${@:2}"
unset "${!POSTGRES_@}"
[[ $("$@" -C unix_socket_directories) != '/var/run/postgresql, /tmp' ]] ||
	set -- "$@" -k "$(writable_socket_directories)"
exec "$@"
