#!/bin/bash
# Run a make target on an unpatched server of each major, or of each in MAJORS.
# Those that the hook supports are built with assertions.  16 comes from conda-forge.
#
# Usage: each-unpatched.sh TARGET

source "$(dirname "$0")/lib.sh"

failed=()
for major in ${MAJORS:-18 17 16 15}; do
	say "PostgreSQL $major without the hook"
	((major == 16)) && server=SERVER=16 || server=PG_MAJOR=$major
	make --no-print-directory -C "$checkout" "$1" HOOK=no "$server" || failed+=("$major")
done
((${#failed[@]} == 0)) || die "\"make $1\" failed on ${failed[*]}"
