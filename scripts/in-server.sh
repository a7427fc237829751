#!/bin/bash
# Carry out a make target on the optimised server: in the cache or, if PREFIX is
# set, on a copy of it there.
#
# Usage: in-server.sh postgres|print-pg-config|all|install|uninstall|installcheck

destdir=${DESTDIR:-} make_flags=${MAKEFLAGS:-}
source "$(dirname "$0")/lib.sh"

target=$1
built=$("$scripts/postgres.sh" --print-prefix optimised)
prefix=$built
[[ -z ${PREFIX:-} ]] || prefix=$(absolute_path "$PREFIX")
place=$destdir$prefix

# pgxs PG_CONFIG [VARIABLE=VALUE]
pgxs() {
	MAKEFLAGS=$make_flags make --no-print-directory -f "$checkout/Makefile" "$target" "PG_CONFIG=$1" "${@:2}"
}

# Never replace somebody's other server.
check_prefix() {
	local server=$place/bin/postgres
	[[ ! -e $server ]] ||
		{ grep -qF WalProviderApiVersion "$server" && [[ $("$server" --version) == *") $PG_MAJOR"[.a-z]* ]]; } ||
		die "\"$place\" holds a server that is not PostgreSQL $PG_MAJOR with the hook" \
			"Set PREFIX to a new directory, or PG_MAJOR to that server's."
}

# is_older RELEASE OTHER
# The server in PREFIX keeps its features and its release, unless others are asked for.
build_for_prefix() {
	local had building
	if [[ ! -x $place/bin/pg_config ]]; then
		"$scripts/postgres.sh" optimised
		return
	fi
	had=$("$place/bin/pg_config" --version | cut -d ' ' -f 2)
	building=$(version_of_tree "$("$scripts/source.sh")")
	[[ -n ${PG_RELEASE:-}${PG_SOURCE:-} ]] || ! is_older "$building" "$had" ||
		die "\"$place\" holds PostgreSQL $had, and this would put $building in its place" \
			"Set PG_RELEASE=$had to keep that release."
	PG_LIKE=${PG_LIKE:-$place/bin/pg_config} "$scripts/postgres.sh" optimised
}

copy_server() {
	mkdir -p -- "$place" && [[ -w $place ]] ||
		die "\"$place\" cannot be written" "Set PREFIX to a directory of your own, or run this as root."
	build_for_prefix

	# Unlinking first leaves a running server its old files.
	lock "$PG_MAJOR/optimised"
	(cd "$built" && find . ! -type d ! -name '*nvwal*' -print0 |
		xargs -0 cp --parents --no-dereference --remove-destination --target-directory "$place")
	say "Installed PostgreSQL $PG_MAJOR with the hook in $place"
	[[ -z ${PG_LIKE:-} || $PG_LIKE -ef $place/bin/pg_config ]] ||
		"$scripts/link-extensions.sh" "$PG_LIKE" "$place/bin/pg_config"
}

# Nobody else will bring this server its security fixes.
warn_of_newer_release() {
	local ours newest
	ours=$(version_of_tree "$cache/$PG_MAJOR/source")
	newest=$({
		apt-cache show "postgresql-$PG_MAJOR" | sed -n 's/^Version: //p'
		cat "$cache/$PG_MAJOR/source.listed"
	} 2>/dev/null | grep -oE "^$PG_MAJOR\.[0-9]+" | sort -V | tail -n 1) || true
	[[ -z $newest ]] || ! is_older "$ours" "$newest" ||
		say "WARNING: this is PostgreSQL $ours, and the package lists know of $newest, which may have security fixes.  Add PG_RELEASE=$newest to build it; see docs/upgrade.md."
}

# PGXS cannot cope with every path, so it reaches the copy through a link.
install_in_place() {
	root=$(mktemp -d)
	trap 'rm -rf "$root"' EXIT
	mkdir -p "$root${built%/*}"
	ln -s "$place" "$root$built"
	pgxs "$built/bin/pg_config" "DESTDIR=$root"
}

# Without PGXS, so that it needs no build.
uninstall() {
	local pg_config=$place/bin/pg_config
	[[ -x $pg_config && -e $place/bin/pg_nvwal ]] ||
		die "nvwal is not installed in \"$place\"" "Give the PREFIX and PG_MAJOR that it was installed with."
	rm -f -- "$("$pg_config" --pkglibdir)/nvwal.so" "$("$pg_config" --sharedir)"/extension/nvwal{.control,--*.sql} \
		"$place/bin/pg_nvwal"
	say "Removed nvwal from $place; the server stays"
}

[[ $target == print-pg-config || $target == uninstall || $prefix == "$built" ]] || check_prefix
[[ $target != postgres ]] || "$scripts/source.sh" --exact >/dev/null
case $target in
print-pg-config) echo "$prefix/bin/pg_config" ;;
postgres)
	if [[ $prefix == "$built" ]]; then "$scripts/postgres.sh" optimised; else copy_server; fi
	warn_of_newer_release
	;;
all) pgxs "$built/bin/pg_config" ;;
install) if [[ $prefix == "$built" ]]; then pgxs "$built/bin/pg_config"; else install_in_place; fi ;;
uninstall) uninstall ;;
installcheck) pgxs "$prefix/bin/pg_config" ;;
esac
