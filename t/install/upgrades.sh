#!/bin/bash
# Follow docs/upgrade.md on a running cluster: from each release of nvwal to the last
# commit, and then to another minor release of PostgreSQL.  That one is the pinned
# source under a higher number.

source "$(dirname "$0")/../../scripts/lib.sh"
source "$checkout/t/checks.sh"

pinned_source=$("$scripts/source.sh")
later=$PG_MAJOR.99
export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} NVWAL_CACHE=$top/cache
prefix=$top/server

as_owner() {
	"${as_server_user[@]}" env -i "$prefix/bin/$1" "${@:2}"
}

control() {
	as_owner pg_ctl --pgdata "$top/work/data" --log "$top/work/log" "$@"
}

sql() {
	as_owner psql -XAtq --host "$top/work" --dbname postgres --command "$1"
}

commit_rows() {
	sql "DO \$\$ BEGIN FOR i IN 1..100 LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END \$\$"
}

trap 'control stop --mode immediate &>/dev/null; rm -rf --one-file-system "$top"' EXIT

# upgrade_from COMMIT VERSION
upgrade_from() {
	local same_source=()
	say "nvwal $2"
	rm -rf clone server work
	git clone --quiet "file://$checkout" clone
	git -C clone checkout --quiet "$1"
	# Its patches may fit only the release that it pinned, which it then downloads.
	! grep -q "^$PG_MAJOR $(version_of_tree "$pinned_source") " clone/scripts/releases.txt ||
		same_source=("PG_SOURCE=$pinned_source")
	check "it installs" make --directory clone postgres install "PREFIX=$prefix" "${same_source[@]}"
	mkdir -p work/ring
	give_to_server_user work
	check "initdb" as_owner initdb --no-sync --pgdata "$top/work/data"
	cat >>work/data/postgresql.conf <<-CONF
		listen_addresses = ''
		unix_socket_directories = '$top/work'
		shared_preload_libraries = 'nvwal'
		nvwal.directory = '$top/work/ring'
		nvwal.medium = block
	CONF
	check "it starts" control start
	sql 'CREATE EXTENSION nvwal; CREATE TABLE t (id int); CREATE VIEW mine AS SELECT active FROM nvwal_status'
	check "with that version" prints "$2" sql "SELECT extversion FROM pg_extension WHERE extname = 'nvwal'"
	commit_rows

	say "From nvwal $2 to 1.3"
	git -C clone checkout --quiet "$(git -C "$checkout" rev-parse HEAD)"
	check "make postgres install" make --directory clone postgres install "PREFIX=$prefix"
	check "the old server still commits" commit_rows
	check "restart" control restart
	check "the log names the version" grep 'starting nvwal 1.3' work/log
	check "the views of $2 work" prints t sql 'SELECT active FROM nvwal_status'
	sql 'ALTER EXTENSION nvwal UPDATE'
	check "and then those of 1.3" prints 't|200' \
		sql 'SELECT active AND (SELECT core_hook FROM nvwal_status), (SELECT count(*) FROM t) FROM mine WHERE EXISTS (SELECT FROM pg_stat_nvwal_latency)'
}

upgrade_from 9086287 1.0
check "stop" control stop
upgrade_from 2e8bf94 1.1
check "stop" control stop
upgrade_from 8cbbdaa 1.2

say "To PostgreSQL $later"
mkdir -p "download/v$later"
cp -a "$pinned_source" "postgresql-$later"
sed -i "s/^PACKAGE_VERSION=.*/PACKAGE_VERSION='$later'/" "postgresql-$later/configure"
tarball=download/v$later/postgresql-$later.tar.bz2
tar --create --file "$tarball" --use-compress-program 'bzip2 -1' "postgresql-$later"
sha256sum "$tarball" >"$tarball.sha256"
export PG_DOWNLOAD_URL=file://$top/download
check "make check-patch" make --directory clone check-patch "PG_RELEASE=$later"
check "make postgres install" make --directory clone postgres install "PREFIX=$prefix" "PG_RELEASE=$later"
check "the old server still commits" commit_rows
check "restart, even from a crash" control restart --mode immediate
check "the new release has the ring and the rows" prints "$later|t|300" \
	sql "SELECT current_setting('server_version'), active, (SELECT count(*) FROM t) FROM nvwal_status"
check "a later build does not go back unasked" refuses "Set PG_RELEASE=$later to keep" \
	make --directory clone postgres install "PREFIX=$prefix"
