#!/bin/bash
# Run the tests of Debian's world.  One with a script of its own name runs in a
# throwaway root.  The rest run on PostgreSQL 15, beside Debian's own binaries,
# unpacked, and PostgreSQL 17.  With another PG_MAJOR, only packages.pl runs.
#
# Usage: run.sh [TAP-FILE...]

source "$(dirname "$0")/../../scripts/lib.sh"
source "$scripts/apt.sh"

PG_MAJOR=${asked_major:-15}
cd "$checkout"
if [[ $PG_MAJOR != 15 ]]; then
	[[ ${*:-t/deb/packages.pl} == t/deb/packages.pl ]] ||
		die "these tests are for Debian 12's PostgreSQL, which is 15" "Leave PG_MAJOR out."
	set -- t/deb/packages.pl
fi
(($# > 0)) || set -- t/deb/*.pl
staged=() rooted=()
for file in "$@"; do
	if [[ -f ${file%.pl}.sh ]]; then rooted+=("${file%.pl}.sh"); else staged+=("$file"); fi
done

if ((${#staged[@]} > 0)); then
	programs=$(unpack_packages debian postgresql-15 postgresql-client-15 pgbackrest)
	# shellcheck disable=SC2016 # for the inner shell
	NVWAL_DEBIAN=${programs%/bin} PG_MAJOR=17 "$scripts/stage.sh" bash -c \
		'NVWAL_OTHER_SERVER=$NVWAL_STAGE/postgres PG_MAJOR=15 scripts/stage.sh scripts/test.sh "$@"' - "${staged[@]}"
fi
for file in "${rooted[@]}"; do
	"$file"
done
