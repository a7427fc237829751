#!/bin/bash
# Add repmgr, pg_auto_failover and pglogical to the stage's server, and run a command.
# PACKAGES names others instead: pg-repack.
#
# Each has a server module, which Debian ships for one major only.  So they are built
# from Debian's source packages, once for each release of PostgreSQL.
#
# Usage: stage.sh t/ha/add_extensions.sh COMMAND [ARGUMENT...]

source "$(dirname "$0")/../../scripts/lib.sh"
source "$scripts/apt.sh"

require_stage test-ha
server=$NVWAL_STAGE/postgres

# For each, the first suite of Debian whose version compiles with PostgreSQL 18.
declare -A suites=([repmgr]=trixie [pg-auto-failover]=trixie [pglogical]=sid [pg-repack]=trixie)

# build_PACKAGE DESTDIR, in the source directory.
build_repmgr() {
	./configure && make -j "$(nproc)" COPT=-O0 && make install DESTDIR="$1"
}

# Its copy of snprintf.c needs a macro that PostgreSQL 18 no longer defines.
build_pg-auto-failover() {
	make -j "$(nproc)" -C src/monitor COPT=-O0 install DESTDIR="$1" &&
		make -j "$(nproc)" bin CFLAGS='-O0 -DHAVE_LONG_INT_64=1' &&
		make -C src/bin install DESTDIR="$1"
}

build_pglogical() {
	make -j "$(nproc)" COPT=-O0 && make install DESTDIR="$1"
}

build_pg-repack() {
	make -j "$(nproc)" COPT=-O0 CC=gcc AWK=awk && make install DESTDIR="$1"
}

# fetch PACKAGE: unpack its source into the directory "tree".  pglogical needs none of Debian's patches.
fetch() {
	if [[ $1 == pglogical ]]; then
		apt-get "${private_apt[@]}" source --only-source --tar-only "$1" &&
			mkdir tree && tar --extract --file "$1"_*.orig.tar.* --directory tree --strip-components 1
	else
		apt-get "${private_apt[@]}" source --only-source "$1" && mv "$1"-*/ tree
	fi
}

# build PACKAGE DIRECTORY
build() (
	mkdir -p "$2/source" && cd "$2/source" &&
		open_private_apt "$2/apt" deb-src "${suites[$1]}" &&
		fetch "$1" && cd tree && "build_$1" "$2/root" && mv "$2/root$server" "$2/install"
)

add_package() (
	local home=$cache/$PG_MAJOR/$1 wanted
	wanted="${suites[$1]}, for $(pg_config --version)"
	lock "$PG_MAJOR/$1"
	if [[ $(cat "$home/built" 2>/dev/null) != "$wanted" ]]; then
		say "Building $1 in $home"
		rm -rf "$home"
		build "$1" "$home" >"$home.log" 2>&1 || die_with_log "$home.log" "could not build $1"
		rm -rf "$home"/{apt,root,source}
		echo "$wanted" >"$home/built"
	fi
	cp -R "$home/install/." "$server"
)

open_cache
for package in ${PACKAGES:-repmgr pg-auto-failover pglogical}; do
	add_package "$package"
done
exec "$@"
