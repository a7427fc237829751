#!/bin/bash
# Run the tests of Debian's world: packages.pl in a throwaway root, and the rest
# on PostgreSQL 15 beside Debian's own binaries, unpacked, and PostgreSQL 18.
#
# Usage: run.sh [TAP-FILE...]

source "$(dirname "$0")/../../scripts/lib.sh"
source "$scripts/apt.sh"

[[ ${asked_major:-15} == 15 ]] ||
	die "these tests are for Debian 12's PostgreSQL, which is 15" "Leave PG_MAJOR out."
PG_MAJOR=15
cd "$checkout"
(($# > 0)) || set -- t/deb/*.pl
staged=()
for file in "$@"; do
	[[ $file == */packages.pl ]] || staged+=("$file")
done

if ((${#staged[@]} > 0)); then
	programs=$(unpack_packages debian postgresql-15 postgresql-client-15 pgbackrest)
	# shellcheck disable=SC2016 # for the inner shell
	NVWAL_DEBIAN=${programs%/bin} PG_MAJOR=18 "$scripts/stage.sh" bash -c \
		'NVWAL_OTHER_SERVER=$NVWAL_STAGE/postgres PG_MAJOR=15 scripts/stage.sh scripts/test.sh "$@"' - "${staged[@]}"
fi
((${#staged[@]} == $#)) || t/deb/in-root.sh
