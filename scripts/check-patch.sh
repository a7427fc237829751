#!/bin/bash
# Say whether the patches fit PG_RELEASE or PG_SOURCE, without building anything.
#
# Usage: check-patch.sh [FILE]    (which gets them as one patch)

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
whole_patch "$tree" "$checkout/patches" >"$NVWAL_CACHE/all.patch"
[[ -z ${1:-} ]] || cp -- "$NVWAL_CACHE/all.patch" "$(absolute_path "$1")"
echo "The series applies to PostgreSQL $(version_of_tree "$tree")."
[[ -d ${PG_SOURCE:-} ]] || echo "The tarball's SHA-256 is $(<"$tree.id")."
