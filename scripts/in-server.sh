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
if [[ -n ${PREFIX:-} ]]; then
	# Not every shell expands the tilde in PREFIX=~/x.
	[[ $PREFIX != \~ && $PREFIX != \~/* ]] || PREFIX=$HOME${PREFIX#\~}
	prefix=$(realpath -m -- "$PREFIX")
fi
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

copy_server() {
	mkdir -p -- "$place" && [[ -w $place ]] ||
		die "\"$place\" cannot be written" "Set PREFIX to a directory of your own, or run this as root."
	"$scripts/postgres.sh" optimised

	# Unlinking first leaves a running server its old files.
	lock "$PG_MAJOR/optimised"
	(cd "$built" && find . ! -type d ! -name '*nvwal*' -print0 |
		xargs -0 cp --parents --no-dereference --remove-destination --target-directory "$place")
	say "Installed PostgreSQL $PG_MAJOR with the hook in $place"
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
case $target in
print-pg-config) echo "$prefix/bin/pg_config" ;;
postgres) if [[ $prefix == "$built" ]]; then "$scripts/postgres.sh" optimised; else copy_server; fi ;;
all) pgxs "$built/bin/pg_config" ;;
install) if [[ $prefix == "$built" ]]; then pgxs "$built/bin/pg_config"; else install_in_place; fi ;;
uninstall) uninstall ;;
installcheck) pgxs "$prefix/bin/pg_config" ;;
esac
