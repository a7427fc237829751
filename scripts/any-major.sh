#!/bin/bash
# Run a command with PostgreSQL 15 if nobody asked for a major and the default
# one's source cannot be had.
#
# Usage: any-major.sh COMMAND [ARGUMENT...]

source "$(dirname "$0")/lib.sh"

if [[ -z $asked_major ]]; then
	status=0
	"$scripts/source.sh" >/dev/null || status=$?
	if ((status == 3)); then
		say "PostgreSQL $PG_MAJOR's source cannot be had, so this uses 15.  Give PG_MAJOR=15 to the other targets."
		PG_MAJOR=15
	elif ((status != 0)); then
		exit "$status"
	fi
fi
exec "$@"
