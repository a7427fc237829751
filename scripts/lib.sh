# shellcheck shell=bash
# Shared by every script: messages, the cache, the patch, and running servers.

set -euo pipefail
shopt -s inherit_errexit nullglob
umask 022

# Whatever was said to the outer make is not meant for the makes we start.
unset MAKEFLAGS MAKELEVEL MFLAGS DESTDIR CDPATH

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck disable=SC2034 # for the scripts that source this file
checkout=$(dirname "$scripts")

# The version of the PostgreSQL source in a directory, or nothing.
version_of_tree() {
	sed -n "s/^PACKAGE_VERSION='\(.*\)'$/\1/p" "$1/configure" 2>/dev/null || true
}

# The major that the user has asked for in any way, or nothing.
requested_major() {
	local version=${PG_MAJOR:-${PG_RELEASE:-}}
	if [[ -z $version && -d ${PG_SOURCE:-} ]]; then
		version=$(version_of_tree "$PG_SOURCE")
	elif [[ -z $version && ${PG_SOURCE:-} =~ postgresql-([0-9]+)[^/]*$ ]]; then
		version=${BASH_REMATCH[1]}
	fi
	[[ -n $version || -z ${PG_LIKE:-} ]] || version=$(major_of "$PG_LIKE")
	[[ -n ${PG_MAJOR:-} ]] || version=${version%%[!0-9]*}
	echo "$version"
}

# major_of PG_CONFIG
major_of() {
	"$1" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/'
}

# Progress goes to stderr, because stdout carries a script's result.
say() {
	printf '==> %s\n' "$*" >&2
}

# die CAUSE [HINT]
die() {
	printf 'error: %s\n' "$1" >&2
	[[ $# -lt 2 ]] || printf 'hint: %s\n' "$2" >&2
	exit 1
}

# die_with_log LOG CAUSE
die_with_log() {
	tail -n 30 "$1" >&2
	die "$2" "The whole log is \"$1\"."
}

# Not every shell expands the tilde in VARIABLE=~/x.
absolute_path() {
	local path=$1
	[[ $path != \~ && $path != \~/* ]] || path=$HOME${path#\~}
	realpath -m -- "$path"
}

# PG_LIKE names a pg_config, on PATH or not, or the directory or installation that has it.
find_pg_like() {
	local path file
	path=$(absolute_path "$PG_LIKE")
	for file in "$path" "$path/pg_config" "$path/bin/pg_config" "$(command -v -- "$PG_LIKE")"; do
		[[ ${file##*/} == pg_config* && -f $file && -x $file ]] && echo "$file" && return
	done
	die "PG_LIKE \"$PG_LIKE\" is not a pg_config" \
		"Set PG_LIKE to that of the server to replace, such as /usr/lib/postgresql/15/bin/pg_config."
}

[[ -z ${PG_LIKE:-} ]] || PG_LIKE=$(find_pg_like)
asked_major=$(requested_major)
export PG_MAJOR=${asked_major:-18}

# require_plain_path PATH VARIABLE: for the places where PostgreSQL is built.
require_plain_path() {
	[[ $1 != *[[:space:]\'\"\\\$\`\#%:\;\&\|\(\)\<\>*?,=]* ]] ||
		die "PostgreSQL's makefiles cannot work in \"$1\"" \
			"Set $2 to a path without spaces or shell punctuation."
}

if [[ -n ${NVWAL_CACHE:-} ]]; then
	cache=$(realpath -m -- "$NVWAL_CACHE")
elif ((EUID == 0)); then
	cache=/var/cache/nvwal
else
	cache=/var/tmp/nvwal-cache-$EUID
fi

# Create the cache.  We run programs from it, so it must be our own.
open_cache() {
	require_plain_path "$cache" NVWAL_CACHE
	mkdir -p "$cache" 2>/dev/null && [[ -O $cache && -w $cache ]] ||
		die "the cache \"$cache\" cannot be written, or belongs to another user" \
			"Set NVWAL_CACHE to a directory of your own."
	mkdir -p "$cache/$PG_MAJOR"
}

# lock NAME: hold that part of the cache until this (sub)shell ends.
lock() {
	local fd
	exec {fd}>"$cache/$1.lock"
	flock --nonblock "$fd" && return
	say "Waiting for another process that is working on $cache/$1"
	flock "$fd"
}

# Set pinned_version, pinned_sha256 and debian_suite for PG_MAJOR.  For another
# minor release, named by PG_RELEASE, we have no checksum of our own.
read_release() {
	local major known=()
	# shellcheck disable=SC2034 # for the caller
	while read -r major pinned_version pinned_sha256 debian_suite; do
		[[ $major != [0-9]* ]] || known+=("$major")
		[[ $major == "$PG_MAJOR" ]] || continue
		[[ ${PG_RELEASE:-$pinned_version} != "$pinned_version" ]] || return 0
		[[ $PG_RELEASE =~ ^$major\.[0-9]+$ ]] ||
			die "\"$PG_RELEASE\" is not a release of PostgreSQL $major" "Write PG_RELEASE like $pinned_version."
		pinned_version=$PG_RELEASE pinned_sha256=
		return 0
	done <"$scripts/releases.txt"
	die "PostgreSQL \"$PG_MAJOR\" is not supported" "Set PG_MAJOR to one of: ${known[*]}."
}

# is_older VERSION VERSION
is_older() {
	[[ $1 != "$2" && $(printf '%s\n' "$1" "$2" | sort -V | head -n 1) == "$1" ]]
}

# Where PostgreSQL's releases are, each in a directory such as "v18.6".
# shellcheck disable=SC2034 # for the scripts that source this file
download_url=${PG_DOWNLOAD_URL:-https://ftp.postgresql.org/pub/source}

fetch() {
	curl --fail --location --silent --show-error --connect-timeout 30 "$@"
}

sha256_of() {
	sha256sum <"$1" | cut -d ' ' -f 1
}

# Newest first.
supported_majors() {
	awk '/^[0-9]/ { print $1 }' "$scripts/releases.txt" | sort -rn
}

# run_patch TREE OPTION...: never with fuzz, as a hunk in the wrong place can lose WAL.
run_patch() {
	patch --strip 1 --fuzz 0 --force --no-backup-if-mismatch --directory "$@"
}

# apply_or_report TREE PATCH: fail with each hunk that fits nowhere, or in several places.
apply_or_report() {
	local report status=0
	grep -q '^@@' "$2" || return 0
	perl "$scripts/check-hunks.pl" "$1" "$2" || status=1
	report=$(LC_ALL=C run_patch "$1" --reject-file - <"$2" 2>&1) && return "$status"
	awk '
		FNR == NR && /^\+\+\+ / { file = substr($2, 3); hunk = 0 }
		FNR == NR && /^@@ / { sub(/^@@[^@]*@@ */, ""); sub(/\(.*/, "()"); scope[file, ++hunk] = $0 }
		FNR == NR { name = FILENAME; sub(/.*\/patches\//, "", name); next }
		/^patching file / { file = $3; next }
		/^Hunk #[0-9]+ FAILED/ {
			near = scope[file, substr($2, 2)]
			printf "%s:%d: hunk %s of %s does not fit%s\n", file, $5, $2, name, near == "" ? "" : ", near " near
			next
		}
		/^\|--- / { print substr($2, 3) ": there is no such file" }
		/^patch: |already exists/ { print }
	' "$2" - <<<"$report" >&2
	return 1
}

# apply_step TREE PATCH: a patch of the series, what this major adds to it, and the header.
apply_step() {
	local patch status=0
	install -D -m 644 "${2%/*}/xlogprovider.h" "$1/src/include/access/xlogprovider.h"
	for patch in "$2" "${2%/*}"/*"$PG_MAJOR"*/"${2##*/}"; do
		apply_or_report "$1" "$patch" || status=1
	done
	return "$status"
}

# whole_patch TREE DIRECTORY: print the series in that directory, and then the fixes that name
# this major, as one patch for that tree.  The tree is only read.
whole_patch() (
	local file patch fits=true
	copies=$(mktemp -d)
	trap 'rm -rf "$copies"' EXIT
	mkdir "$copies/a"
	sed -n 's,^--- a/,,p' "$2"/*.patch "$2"/*/*.patch | sort -u | while read -r file; do
		[[ ! -f $1/$file ]] || install -D -m 644 "$1/$file" "$copies/a/$file"
	done
	cp -R "$copies/a" "$copies/b"
	for patch in "$2"/[0-9]*.patch; do
		apply_step "$copies/b" "$patch" || fits=false
	done
	for patch in "$2"/fixes/*"$PG_MAJOR"-*.patch; do
		apply_or_report "$copies/b" "$patch" || fits=false
	done
	$fits || die "the patches for PostgreSQL $PG_MAJOR do not apply to version $(version_of_tree "$1")" \
		"Use the unpatched release that scripts/releases.txt names, or port them as CONTRIBUTING.md describes."

	# The same times always, so that the same change is the same text.
	cd "$copies"
	find . -type f -exec touch -d @1000000000 {} +
	LC_ALL=C TZ=UTC0 diff -Naurp a b || (($? == 1))
)

# "${as_server_user[@]}" COMMAND...: PostgreSQL refuses to run as root.
as_server_user=()
if ((EUID == 0)); then
	export NVWAL_TEST_USER=${NVWAL_TEST_USER:-nobody}
	[[ $(id -u -- "$NVWAL_TEST_USER" 2>/dev/null) == [1-9]* ]] ||
		die "\"$NVWAL_TEST_USER\" is not an unprivileged user" \
			"Set NVWAL_TEST_USER to an existing user other than root."
	as_server_user=(setpriv --reuid "$NVWAL_TEST_USER" --regid "$(id -g "$NVWAL_TEST_USER")"
		--init-groups env "USER=$NVWAL_TEST_USER" "LOGNAME=$NVWAL_TEST_USER")
else
	unset NVWAL_TEST_USER
fi

give_to_server_user() {
	((EUID != 0)) || chown -R "$NVWAL_TEST_USER:" "$@"
}

# require_stage TARGET: set work and logs, in a script that stage.sh runs for that target.
require_stage() {
	[[ -n ${NVWAL_STAGE:-} ]] || die "this script needs a stage" "Run \"make $1\"."
	# shellcheck disable=SC2034 # for the caller
	work=$NVWAL_STAGE/work logs=$NVWAL_STAGE/logs
}

# new_cluster DIRECTORY [INITDB-OPTION...], after require_stage.
new_cluster() {
	"${as_server_user[@]}" initdb --auth trust --no-sync --no-instructions --lc-messages=C \
		--pgdata "$@" >"$logs/initdb.log" 2>&1 || die_with_log "$logs/initdb.log" "could not run initdb"
}

# python_venv NAME REQUIREMENTS: print the directory with the programs of a cached
# virtual environment, which is made again when that file changes.
python_venv() (
	local venv=$cache/$1 python
	open_cache
	lock "$1"
	if ! cmp -s "$2" "$venv/requirements.txt"; then
		say "Installing the Python packages for $1 in $venv"
		# The first Python on root's PATH may be out of the servers' reach.
		{
			python=$("${as_server_user[@]}" sh -c 'command -v python3') &&
				"$python" -m venv --clear "$venv" && "$venv/bin/pip" install --requirement "$2"
		} >"$venv.log" 2>&1 ||
			die_with_log "$venv.log" "could not install the Python packages for $1, which takes python3-venv"
		cp "$2" "$venv/requirements.txt"
	fi
	echo "$venv/bin"
)

# nvwal's version, from the META.json on standard input.
nvwal_version() {
	perl -MJSON::PP -0777 -ne 'print decode_json($_)->{version}'
}
