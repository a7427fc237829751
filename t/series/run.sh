#!/bin/bash
# The series goes to Git and back unchanged, and the server builds after each patch.

source "$(dirname "$0")/../../scripts/lib.sh"

open_cache
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
cp -R "$checkout"/{scripts,patches} "$top"
"$top/scripts/branches.sh" make "$top/postgres"
"$top/scripts/branches.sh" write-back "$top/postgres"
diff -r "$checkout/patches" "$top/patches" || die "the series has changed on its way through Git"

cd "$top/postgres"
export PATH=/usr/lib/ccache:$PATH CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
git checkout --quiet "stock-$PG_MAJOR"
./configure --enable-depend CFLAGS=-O0 >"$top/log" 2>&1 || die_with_log "$top/log" "could not configure PostgreSQL"
for commit in $(git rev-list --reverse "..nvwal-$PG_MAJOR"); do
	git checkout --quiet "$commit"
	make -j "$(nproc)" COPT=-Werror >"$top/log" 2>&1 || die_with_log "$top/log" "the server does not build"
	say "The server builds after: $(git log -1 --format=%s)"
done
