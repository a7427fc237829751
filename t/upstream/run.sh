#!/bin/bash
# Copy PostgreSQL's tests into the stage, and hand over to run.pl.
#
# Usage: stage.sh --ring t/upstream/run.sh [--ring=on|off]... [SUITE[/TEST]]...

# shellcheck source=../../scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

[[ -n ${NVWAL_RING_DIR:-} ]] || die "this script needs a stage with a ring" "Run \"make test-upstream\"."
require_stage test-upstream
export UPSTREAM_TREE=$work/tree HOME=$work INITDB_TEMPLATE=$work/initdb-template
export PERL5LIB=$PWD/t/upstream:$UPSTREAM_TREE/src/test/perl${PERL5LIB:+:$PERL5LIB}

# Refuse a misspelt suite before the copying.
"$checkout/t/upstream/run.pl" --check "$@"

# A copy, because a changed patch rebuilds the cached tree under a long run.
mkdir "$UPSTREAM_TREE"
flavour=assert
[[ $HOOK == yes ]] || flavour=stock-assert
(
	lock "$PG_MAJOR/$flavour"
	tar --create --directory "$cache/$PG_MAJOR/$flavour/build" --exclude '*.o' --exclude .deps \
		src/Makefile.global src/Makefile.port src/Makefile.shlib src/makefiles src/test src/bin contrib |
		tar --extract --directory "$UPSTREAM_TREE"
)
give_to_server_user "$UPSTREAM_TREE"

new_cluster "$INITDB_TEMPLATE"

exec "${as_server_user[@]}" "$checkout/t/upstream/run.pl" "$@"
