#!/bin/bash
# Build an earlier commit's optimised server with its nvwal, once, and print where it is installed.
# Exits with 3 if the repository does not have that commit.
#
# Usage: install-commit.sh REPOSITORY COMMIT

source "$(dirname "$0")/../scripts/lib.sh"

repository=$1
commit=$2
prefix=$cache/$PG_MAJOR/commit-$commit

# The commit's own scripts know how its patch is laid out.  They get a cache of their own,
# because in ours they would swap that patch into the current server.
build() {
	local tree
	git -C "$repository" cat-file -e "$commit^{commit}" 2>/dev/null || exit 3
	tree=$("$scripts/source.sh")
	rm -rf "$prefix.build"
	mkdir -p "$prefix.build/source"
	git -C "$repository" archive "$commit" | tar --extract --directory "$prefix.build/source"
	# shellcheck disable=SC2016 # for the inner shell
	CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} NVWAL_CACHE=$prefix.build/cache PG_SOURCE=$tree \
		"$prefix.build/source/scripts/stage.sh" --flavour optimised \
		sh -c 'cp -a "$NVWAL_STAGE/postgres" "$0"' "$prefix.build/install" >&2
	mv "$prefix.build/install" "$prefix"
	rm -rf "$prefix.build"
}

open_cache
lock "$PG_MAJOR/commit-$commit"
[[ -d $prefix ]] || build
echo "$prefix"
