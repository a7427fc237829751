#!/bin/bash
# Put Debian's Prometheus and postgres_exporter in the cache, and run the tests
# that need them.
#
# Usage: run.sh [TAP-FILE...]
#
# With HOOK=no and no file named, tests that say "Needs the hook" are left out.

source "$(dirname "$0")/../../scripts/lib.sh"
source "$scripts/apt.sh"

packages=(prometheus prometheus-postgres-exporter)
# Later releases of Debian have promtool in a package of its own.
[[ -z $(apt-cache pkgnames promtool) ]] || packages+=(promtool)
programs=$(unpack_packages prometheus "${packages[@]}")

cd "$checkout"
if (($# == 0)); then
	tests=(t/monitoring/*.pl)
	[[ ${HOOK:-yes} == yes ]] || mapfile -t tests < <(grep -L '^# Needs the hook' "${tests[@]}")
	set -- "${tests[@]}"
fi
PATH=$programs:$PATH exec "$scripts/stage.sh" scripts/test.sh "$@"
