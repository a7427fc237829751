#!/bin/bash
# Put etcd, Patroni, Barman, pgBackRest and an unpatched PostgreSQL in the cache,
# and run the tests that need them.  add_extensions.sh brings those with a server module.
#
# Usage: run.sh [TAP-FILE...]

source "$(dirname "$0")/../../scripts/lib.sh"
source "$scripts/apt.sh"

unpatched=$cache/$PG_MAJOR/unpatched

unpatched_from_conda_forge() {
	command -v micromamba &&
		micromamba create --yes --root-prefix "$unpatched/mamba" --prefix "$unpatched/install" \
			--override-channels --channel conda-forge "postgresql=$PG_MAJOR"
}

unpatched_from_source() {
	local source_tree
	source_tree=$("$scripts/source.sh") && rm -rf "$unpatched/install" && cd "$unpatched/build" &&
		"$source_tree/configure" --prefix "$unpatched/install" --without-readline CFLAGS=-O0 &&
		make -j "$(nproc)" && make install
}

install_unpatched() (
	lock "$PG_MAJOR/unpatched"
	[[ ! -f $unpatched/installed ]] || exit 0
	say "Installing an unpatched PostgreSQL $PG_MAJOR in $unpatched"
	rm -rf "$unpatched"
	mkdir -p "$unpatched/build"
	{ unpatched_from_conda_forge || unpatched_from_source; } >"$unpatched.log" 2>&1 ||
		die_with_log "$unpatched.log" "could not install an unpatched PostgreSQL"
	rm -rf "$unpatched/build" "$unpatched/mamba"
	touch "$unpatched/installed"
)

open_cache
etcd=$(unpack_packages etcd etcd-server)
patroni=$(python_venv patroni "$checkout/t/ha/patroni-requirements.txt")
barman=$(python_venv barman "$checkout/t/ha/barman-requirements.txt")
pgbackrest=$(unpack_packages pgbackrest pgbackrest)
install_unpatched

cd "$checkout"
(($# > 0)) || set -- t/ha/*.pl
export PATH=$etcd:$patroni:$barman:$pgbackrest:$PATH NVWAL_OTHER_SERVER=$unpatched/install
mapfile -t with_hook < <(grep -L '^# Needs an unpatched server' "$@")
mapfile -t without_hook < <(grep -l '^# Needs an unpatched server' "$@")
((${#with_hook[@]} + ${#without_hook[@]} == $#)) || die "not all of these tests exist: $*"
((${#with_hook[@]} == 0)) ||
	HOOK=yes "$scripts/stage.sh" t/ha/add_extensions.sh scripts/test.sh "${with_hook[@]}"
((${#without_hook[@]} == 0)) ||
	HOOK=no PACKAGES=repmgr "$scripts/stage.sh" --flavour optimised t/ha/add_extensions.sh scripts/test.sh "${without_hook[@]}"
