#!/bin/bash
# Print the path of pgTAP as one plain SQL file.
#
# Usage: pgtap.sh PG_CONFIG
#
# That is the server's own copy if it has one.  Otherwise Debian's package is
# unpacked into the cache: installing it would bring in a system PostgreSQL.

source "$(dirname "$0")/lib.sh"
source "$scripts/apt.sh"

# The newest install script under a directory, leaving out the upgrade scripts.
find_script() {
	find "$1" -regex '.*/pgtap\(--[0-9.]+\)?\.sql' | sort -V | tail -n 1 | grep .
}

download() {
	local package
	open_private_apt "$scratch/apt" deb "$(machine_suite)" &&
		package=$(apt-cache "${private_apt[@]}" pkgnames postgresql- | grep -e '-pgtap$' | sort -V | tail -n 1) &&
		extract_packages "$scratch/files" "$package"
}

find_script "$("${1:?usage: pgtap.sh PG_CONFIG}" --sharedir)/extension" && exit

open_cache
lock pgtap
if [[ ! -f $cache/pgtap.sql ]]; then
	say "Downloading pgTAP"
	scratch=$(mktemp -d "$cache/pgtap.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	download >"$cache/pgtap.log" 2>&1 ||
		die "could not download pgTAP with apt (see \"$cache/pgtap.log\")" \
			"Copy pgTAP's install script, pgtap--VERSION.sql, to \"$cache/pgtap.sql\"."
	cp "$(find_script "$scratch/files")" "$scratch/pgtap.sql"
	mv "$scratch/pgtap.sql" "$cache/pgtap.sql"
fi
echo "$cache/pgtap.sql"
