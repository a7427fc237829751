#!/bin/bash
# Write the last commit as a PGXN archive, in the current directory.

source "$(dirname "$0")/lib.sh"

git=(git -C "$checkout")
[[ $("${git[@]}" rev-parse --show-toplevel 2>/dev/null) -ef $checkout ]] ||
	die "\"$checkout\" is not a Git checkout" "Run \"make dist\" in a clone."
"${git[@]}" diff --quiet HEAD || say "Uncommitted changes are left out"
name=nvwal-$("${git[@]}" show HEAD:META.json | nvwal_version)
"${git[@]}" archive --prefix "$name/" --output "$PWD/$name.zip" HEAD
echo "$name.zip"
