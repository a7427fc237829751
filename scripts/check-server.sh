#!/bin/bash
# Name the package that a build against this server lacks.
#
# Usage: check-server.sh PG_CONFIG STAMP COMPILER [FLAG...]
#
# STAMP is rewritten only when the server differs from last time, so that make
# never links objects that were compiled for another one.

source "$(dirname "$0")/lib.sh"

pg_config=$1 stamp=$2
compiler=("${@:3}")
major=$(major_of "$pg_config")
headers=$("$pg_config" --includedir-server)

[[ -f $headers/postgres.h ]] ||
	die "the headers of $("$pg_config" --version) are missing: there is no \"$headers/postgres.h\"" \
		"Install postgresql-server-dev-$major on Debian or Ubuntu, or postgresql$major-devel on RHEL."
command -v "${compiler[0]}" >/dev/null ||
	die "this server was built with \"${compiler[0]}\", which is not installed" \
		"Install build-essential on Debian or Ubuntu, or gcc on RHEL.  To use another compiler, set CC."
"${compiler[@]}" -E -include libpmem.h -x c /dev/null &>/dev/null ||
	die "the header of libpmem is missing" "Install libpmem-dev on Debian or Ubuntu, or libpmem-devel on RHEL."

server="$headers $(cat "$headers"/access/xlog*.h | sha256sum) $("$pg_config" --version --configure)"
[[ $(cat "$stamp" 2>/dev/null) == "$server" ]] || echo "$server" >"$stamp"
