#!/bin/bash
# Put Debian's Prometheus and postgres_exporter in the cache, and run the tests
# that need them.
#
# Usage: run.sh [TAP-FILE...]

source "$(dirname "$0")/../../scripts/lib.sh"
source "$scripts/apt.sh"

packages=(prometheus prometheus-postgres-exporter)
# Later releases of Debian have promtool in a package of its own.
[[ -z $(apt-cache pkgnames promtool) ]] || packages+=(promtool)
programs=$(unpack_packages prometheus "${packages[@]}")

cd "$checkout"
(($# > 0)) || set -- t/monitoring/*.pl
PATH=$programs:$PATH exec "$scripts/stage.sh" scripts/test.sh "$@"
