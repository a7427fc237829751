#!/bin/bash
# Copy PostgreSQL's tests into the stage, and hand over to run.pl.
#
# Usage: stage.sh --ring t/upstream/run.sh [--ring=on|off]... [SUITE[/TEST]]...

# shellcheck source=../../scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

[[ -n ${NVWAL_RING_DIR:-} ]] || die "this script needs a stage with a ring" "Run \"make test-upstream\"."
work=$NVWAL_STAGE/work
export UPSTREAM_TREE=$work/tree HOME=$work INITDB_TEMPLATE=$work/initdb-template
export PERL5LIB=$PWD/t/upstream:$UPSTREAM_TREE/src/test/perl${PERL5LIB:+:$PERL5LIB}

# Refuse a misspelt suite before the copying.
"$checkout/t/upstream/run.pl" --check "$@"

# A copy, because a changed patch rebuilds the cached tree under a long run.
mkdir "$UPSTREAM_TREE"
(
	lock "$PG_MAJOR/assert"
	tar --create --directory "$cache/$PG_MAJOR/assert/build" --exclude '*.o' --exclude .deps \
		src/Makefile.global src/Makefile.port src/Makefile.shlib src/makefiles src/test src/bin contrib |
		tar --extract --directory "$UPSTREAM_TREE"
)
give_to_server_user "$UPSTREAM_TREE"

"${as_server_user[@]}" initdb --auth trust --no-sync --no-instructions --lc-messages=C \
	--pgdata "$INITDB_TEMPLATE" >"$NVWAL_STAGE/logs/initdb.log" 2>&1 ||
	die_with_log "$NVWAL_STAGE/logs/initdb.log" "could not run initdb"

exec "${as_server_user[@]}" "$checkout/t/upstream/run.pl" "$@"
