#!/bin/bash
# Run a command against a private server with nvwal freshly built into it.
# Nothing is written to the checkout, so any number can run at once.
#
# Usage: stage.sh [OPTION...] COMMAND [ARGUMENT...]
#   --source DIR           take nvwal and its patch from DIR, not this checkout
#   --flavour NAME         the server build: assert (the default) or optimised
#   --installed PG_CONFIG  use that server, and the nvwal installed in it
#   --ring                 also make a private $NVWAL_RING_DIR on $NVWAL_MEDIUM:
#                          in NVWAL_DIR as pmem, else in /dev/shm as emulated
#
# With HOOK=no the server is an unpatched one: a copy of the installation whose
# pg_config is SERVER, conda-forge's build if SERVER is a major such as 16, or else
# a build of the same flavour.  Beside such a build, $NVWAL_OTHER_SERVER is an
# installation with the hook, and the very same nvwal.
#
# COMMAND runs as the caller, in a copy of the source, with the server's
# programs first on PATH and $NVWAL_STAGE laid out as:
#   source/  postgres/     the two copies
#   work/  tmp/            for clusters, and TMPDIR
#   logs/                  kept if COMMAND fails
# Under root, all but postgres/ belong to $NVWAL_TEST_USER; lib.sh has the means
# to become that user.  At the end, servers left running are stopped and the
# stage is removed, unless NVWAL_KEEP is set.  NVWAL_TMPDIR says where it goes.
# $NVWAL_CALLER_DIR is where the caller was, for results that are to be kept.

source "$(dirname "$0")/lib.sh"
source "$scripts/apt.sh"

source_dir=$checkout
flavour=assert
pg_config=
want_ring=false
HOOK=${HOOK:-yes}
[[ $HOOK == yes || $HOOK == no ]] || die "HOOK is \"$HOOK\"" "Set it to yes or no."
while [[ ${1:-} == --* ]]; do
	case $1 in
	--source) source_dir=${2:?--source needs a directory} && shift ;;
	--flavour) flavour=${2:?--flavour needs a name} && shift ;;
	--installed) pg_config=${2:?--installed needs a pg_config} && shift ;;
	--ring) want_ring=true ;;
	*) die "unknown option \"$1\"" "The options are listed at the top of $0." ;;
	esac
	shift
done
(($# > 0)) || die "no command was given" "Usage: $0 [OPTION...] COMMAND [ARGUMENT...]"
[[ -f $source_dir/Makefile && -d $source_dir/patches ]] ||
	die "\"$source_dir\" is not nvwal's source" "--source takes the directory that holds the Makefile and patches/."

# The server processes whose data directory is in this stage.
leftover_servers() {
	local process
	for process in /proc/[0-9]*; do
		[[ $process/exe -ef $bindir/postgres || $process/exe -ef $stage/other/bin/postgres ]] || continue
		[[ $(readlink "$process/cwd") != "$stage"/* ]] || echo "${process#/proc/}"
	done
}

stop_leftover_servers() {
	local signal pids
	for signal in QUIT 0 0 0 0 0 0 0 0 0 KILL 0; do
		mapfile -t pids < <(leftover_servers)
		((${#pids[@]} > 0)) || return 0
		kill -s "$signal" "${pids[@]}" 2>/dev/null || true
		sleep 0.2
	done
}

clean_up() {
	local status=$? logs
	trap '' INT TERM HUP
	cd /
	[[ -z $bindir ]] || stop_leftover_servers
	[[ -z $ring_dir ]] || rm -rf --one-file-system "$ring_dir"
	logs=("$stage"/logs/*)
	if [[ -n ${NVWAL_KEEP:-} ]]; then
		say "The stage is kept in $stage"
	elif ((status > 0 && status < 128 && ${#logs[@]} > 0)); then
		rm -rf --one-file-system "$stage"/{source,postgres,other,work,tmp}
		say "Failed; the logs are in $stage/logs"
	else
		rm -rf --one-file-system "$stage"
	fi
}

copy_source() {
	(cd "$source_dir" && tar --create --exclude .git --exclude '*.o' --exclude '*.so' --exclude '*.bc' \
		--exclude __pycache__ --warning=no-file-changed . || (($? == 1))) |
		tar --extract --directory "$stage/source" --no-same-owner
	rm -f "$stage/source"/{pg_nvwal,.built-for}
	chmod -R u+w,a+rX "$stage/source"
}

make_ring_directory() {
	local device=/dev/shm medium=emulated
	[[ -z ${NVWAL_DIR:-} ]] || device=$(realpath -m -- "$NVWAL_DIR") medium=pmem
	"${as_server_user[@]}" test -d "$device" -a -x "$device" &&
		ring_dir=$(mktemp -d "$device/nvwal.XXXXXX" 2>/dev/null) ||
		die "\"$device\" is not a directory that the servers can use for a ring" \
			"Set NVWAL_DIR to one on persistent memory that you can write and ${NVWAL_TEST_USER:-they} can reach."
	give_to_server_user "$ring_dir"
	export NVWAL_RING_DIR=$ring_dir NVWAL_MEDIUM=${NVWAL_MEDIUM:-$medium}
}

build_server() {
	"$scripts/postgres.sh" --patches "$source_dir/patches" --copy-to "$stage/postgres" "$1"
	pg_config=$stage/postgres/bin/pg_config
}

# An installation finds its parts relative to its programs, so the copy keeps their paths.
copy_server() {
	local part original libdir
	original=$("$1" --bindir 2>/dev/null) && [[ -x $original/postgres ]] ||
		die "SERVER \"$1\" is not the pg_config of an installed server" \
			"Set it to one such as /usr/lib/postgresql/15/bin/pg_config."
	for part in "$original" "$("$1" --pkglibdir)" "$("$1" --sharedir)" "$("$1" --includedir-server)"; do
		mkdir -p "$stage/postgres$part"
		[[ ! -d $part ]] || cp --archive --reflink=auto "$part/." "$stage/postgres$part"
	done
	pg_config=$stage/postgres$original/pg_config

	# This may be the whole system's directory, so take only what pg_nvwal is linked with.
	libdir=$("$1" --libdir)
	for part in "$libdir"/libpg{common,port}*.a; do
		install -D -m 644 "$part" "$stage/postgres$part"
	done
	export LD_LIBRARY_PATH=$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

	# Or "make install" would change the original.
	for part in "$("$pg_config" --bindir)" "$("$pg_config" --pkglibdir)" "$("$pg_config" --sharedir)/extension"; do
		[[ $(realpath -m -- "$part") == "$stage"/* ]] ||
			die "a copy of the server in \"$original\" still uses \"$part\"" "Set SERVER to another installation."
	done
	[[ -f $("$pg_config" --includedir-server)/postgres.h ]] || add_headers "$original/postgres"
}

# Debian packages the headers apart, and installing them could upgrade the machine's server.
# Without them, the build says what is missing.
add_headers() {
	local owner package log=$stage/tmp/headers.log private_apt=()
	owner=$(dpkg-query --search "$1" 2>/dev/null) || return 0
	package=postgresql-server-dev-$(major_of "$pg_config")=$(dpkg-query --show --showformat '${Version}' "${owner%%:*}")
	say "Unpacking $package into a copy of the server"
	{
		extract_packages "$stage/postgres" "$package" ||
			{ open_private_apt "$stage/tmp/apt" deb "$(machine_suite)" && extract_packages "$stage/postgres" "$package"; }
	} >"$log" 2>&1 || tail -n 3 "$log" >&2
}

# A copy of such a server would still use the original's directories, so each stage installs its own.
fetch_server() {
	command -v micromamba >/dev/null ||
		die "PostgreSQL $1 comes from conda-forge, and micromamba is missing" \
			"Install it, or set SERVER to the pg_config of your own server."
	open_cache
	micromamba create --quiet --yes --root-prefix "$cache/mamba" --prefix "$stage/postgres" \
		--override-channels --channel conda-forge "postgresql=$1" >&2
	pg_config=$stage/postgres/bin/pg_config
}

add_other_server() {
	"$scripts/postgres.sh" --patches "$source_dir/patches" --copy-to "$stage/other" assert
	(cd "$stage/postgres" && find . -name '*nvwal*' -print0 | xargs -0 cp --parents --target-directory "$stage/other")
	export NVWAL_OTHER_SERVER=$stage/other
}

build_module() {
	say "Building nvwal"
	PATH=/usr/lib/ccache:$PATH CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$stage CCACHE_NOHASHDIR=1 \
		make -C "$stage/source" --silent -j "$(nproc)" PG_CONFIG="$pg_config" CC="${CC:-gcc}" COPT=-Werror install >&2 ||
		die "could not build nvwal" "Warnings count as errors here."
}

parent=$(realpath -m -- "${NVWAL_TMPDIR:-/var/tmp}")
require_plain_path "$parent" NVWAL_TMPDIR
"${as_server_user[@]}" test -d "$parent" -a -x "$parent" &&
	stage=$(mktemp -d "$parent/nvwal.XXXXXX" 2>/dev/null) ||
	die "\"$parent\" is not a directory that the servers can use" \
		"Set NVWAL_TMPDIR to one that you can write and ${NVWAL_TEST_USER:-they} can reach."
bindir=
ring_dir=
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM
chmod 755 "$stage"
mkdir "$stage"/{source,work,tmp,logs}
! $want_ring || make_ring_directory
copy_source

if [[ -n $pg_config ]]; then
	:
elif [[ ${SERVER:-} =~ ^[0-9]+$ ]]; then
	fetch_server "$SERVER"
	build_module
elif [[ -n ${SERVER:-} ]]; then
	copy_server "$SERVER"
	build_module
elif [[ $HOOK == no ]]; then
	build_server "$([[ $flavour == assert ]] && echo stock-assert || echo stock)"
	build_module
	[[ $flavour != assert ]] || add_other_server
else
	build_server "$flavour"
	build_module
fi
# Under an emulator, "postgres" is a script, and the program has a suffix.
grep -qF WalProviderApiVersion "$("$pg_config" --bindir)"/postgres* && HOOK=yes || HOOK=no
export HOOK
PG_MAJOR=$(major_of "$pg_config")
bindir=$("$pg_config" --bindir)
[[ -f $("$pg_config" --pkglibdir)/nvwal.so ]] ||
	die "nvwal is not installed in the server at \"$bindir\"" "Run \"make install\" first, with the same PG_CONFIG."
give_to_server_user "$stage"/{source,work,tmp,logs}

# The caller's PGHOST, PGDATA and the like point at somebody's real server.
for variable in "${!PG@}"; do
	[[ $variable == PG_* || $variable == PGTAP_SQL || $variable == PGCTLTIMEOUT ]] || unset "$variable"
done
unset PG_CONFIG PSQLRC
LD_LIBRARY_PATH=$("$pg_config" --libdir)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export NVWAL_STAGE=$stage NVWAL_CALLER_DIR=$PWD PATH=$bindir:$PATH TMPDIR=$stage/tmp LD_LIBRARY_PATH

cd "$stage/source"
"$@"
