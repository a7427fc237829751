#!/bin/bash
# Say whether the patch fits PG_RELEASE or PG_SOURCE, without building anything.

source "$(dirname "$0")/lib.sh"

read_release
NVWAL_CACHE=$(mktemp -d)
export NVWAL_CACHE
# A failed download leaves only the log that its message names.
trap '(($? == 3)) || rm -rf "$NVWAL_CACHE"' EXIT

# Nothing in the tarball is run here, so it need not be a known one.
if [[ -f ${PG_SOURCE:-} && -z ${PG_SOURCE_SHA256:-} ]]; then
	PG_SOURCE_SHA256=$(sha256_of "$PG_SOURCE")
	export PG_SOURCE_SHA256
fi
tree=$("$scripts/source.sh")
all_patches "$checkout/patches" >"$NVWAL_CACHE/all.patch"
check_patch "$tree" "$NVWAL_CACHE/all.patch"
echo "patches/$PG_MAJOR.patch applies to PostgreSQL $(version_of_tree "$tree")."
[[ -d ${PG_SOURCE:-} ]] || echo "The tarball's SHA-256 is $(<"$tree.id")."
