#!/bin/bash
# Refuse to build against a server without the core hook.
#
# Usage: check-server.sh PG_CONFIG STAMP
#
# STAMP is rewritten only when the server differs from last time, so that make
# never links objects that were compiled for another one.

source "$(dirname "$0")/lib.sh"

pg_config=$1 stamp=$2
header=$("$pg_config" --includedir-server)/access/xlogprovider.h

[[ -f $header ]] ||
	die "$("$pg_config" --version) lacks the core hook that nvwal needs: there is no \"$header\"" \
		"Run \"make install\" without PG_CONFIG to have a patched server built, or see \"Your own build\" in docs/setup.md."

server="$header $(sha256_of "$header") $("$pg_config" --version --configure)"
[[ $(cat "$stamp" 2>/dev/null) == "$server" ]] || echo "$server" >"$stamp"
