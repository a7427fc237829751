#!/bin/bash
# Install the last commit with PREFIX, from its PGXN archive and from a clone, and
# use it once the source is deleted.

source "$(dirname "$0")/../../scripts/lib.sh"
source "$checkout/t/checks.sh"

unset LD_LIBRARY_PATH PREFIX

needs_nothing_outside() {
	! ldd "$prefix"/bin/* "$prefix"/lib/{,postgresql/}*.so | grep -F -e "$cache" -e 'not found' &&
		[[ $(ldd "$prefix/bin/psql") == *"libpq.so.5 => $prefix/"* && -z $(find "$prefix" -lname '/*') ]]
}

use_server() {
	check "it links to nothing in the cache" needs_nothing_outside
	check "it commits to an emulated ring, and pg_nvwal drains that" \
		"$scripts/stage.sh" --installed "$prefix/bin/pg_config" scripts/test.sh t/install/installed.pl
}

say "From the archive"
archive=$(make --silent --file "$checkout/Makefile" dist)
unzip -q "$archive"
prefix="$top/Zoë's server"
check "make postgres install" make --directory "${archive%.zip}" postgres install "PREFIX=../Zoë's server/"
check "print-pg-config" test "$(make --silent -C "${archive%.zip}" print-pg-config "PREFIX=$prefix")" = "$prefix/bin/pg_config"
check "the archive cannot make another" refuses 'not a Git checkout' make --directory "${archive%.zip}" dist
rm -rf "${archive%.zip}"
use_server

say "From a clone"
git clone --quiet "file://$checkout" clone
prefix=$top/other
mkdir -p other/bin
printf '#!/bin/sh\necho "postgres (PostgreSQL) %s.0"\n' "$PG_MAJOR" | install /dev/stdin other/bin/postgres
check "a PREFIX with another server is refused" refuses 'holds a server that is not' make -C clone install "PREFIX=$prefix"
check "and untouched" test "$(find other -type f)" = other/bin/postgres
rm -r other
check "make postgres" make --directory clone postgres "PREFIX=$prefix"
find other | sort >server-files
check "make install" make --directory clone install "PREFIX=$prefix"
rm -rf clone
use_server

git clone --quiet "file://$checkout" clone
check "make uninstall" make --directory clone uninstall "PREFIX=$prefix"
check "leaves just the server" diff server-files <(find other | sort)
check "a second time, it says so" refuses 'is not installed' make --directory clone uninstall "PREFIX=$prefix"

say "Like any extension"
prefix=$top/unpatched
"$scripts/postgres.sh" --copy-to "$prefix" stock-assert
plain_make=(env -u PG_MAJOR -u PG_LIKE -u PG_RELEASE -u PG_SOURCE "PATH=$prefix/bin:$PATH" make --directory clone)
check "make" "${plain_make[@]}"
check "make install" "${plain_make[@]}" install
check "it commits to an emulated ring without the hook" \
	"$scripts/stage.sh" --installed "$prefix/bin/pg_config" scripts/test.sh t/install/installed.pl
rm -r "$("$prefix/bin/pg_config" --includedir-server)"
check "without the server's headers, it names their package" \
	refuses postgresql-server-dev "${plain_make[@]}"
