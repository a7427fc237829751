#!/bin/bash
# The first part of "make demo": the speed on a copy of a server that this machine has.
# If it has none that will do, say so and succeed, so that the demo goes on to the hook.
#
# Usage: demo-unpatched.sh    (SERVER names a pg_config, in place of the search)

source "$(dirname "$0")/lib.sh"

# is_usable PG_CONFIG
is_usable() {
	local bindir
	bindir=$("$1" --bindir 2>/dev/null) &&
		[[ -x $bindir/postgres && -x $bindir/pgbench && $(major_of "$1") == 1[5-8] ]] &&
		! grep -qF WalProviderApiVersion "$bindir/postgres"
}

if [[ -n ${SERVER:-} ]]; then
	candidates=("$SERVER")
else
	# The one on PATH, and then where the packages for Debian and RHEL go, newest first.
	mapfile -t candidates < <(printf '%s\n' /usr/{lib/postgresql/,pgsql-}*/bin/pg_config | sort -rV)
	candidates=(pg_config "${candidates[@]}")
fi

for candidate in "${candidates[@]}"; do
	is_usable "$candidate" || continue
	status=0
	HOOK=no SERVER=$candidate "$scripts/stage.sh" --ring python3 bench/demo.py 1 || status=$?
	((status < 128)) || exit "$status"
	((status == 0)) || say "The demo failed on the unpatched server in $("$candidate" --bindir)."
	echo
	say "The rest of the demo uses a server with the core hook."
	exit 0
done
say "Found no unpatched PostgreSQL 15 to 18${SERVER:+ at \"$SERVER\"}, so the demo begins with the core hook."
say "To use one that is elsewhere, set SERVER to its pg_config."
