#!/bin/bash
# Run "make deb" and "make deb-unpatched" in one throwaway root, and packages.pl in another.
# They are of the Debian suite that carries PG_MAJOR.

source "$(dirname "$0")/../../scripts/lib.sh"
source "$checkout/t/deb/roots.sh"
source "$checkout/t/checks.sh"

read_release
new_root "$debian_suite" builder
quietly "Installing make and lintian" enter builder sh -c 'apt-get update && apt-get install -y make lintian'
enter builder make --no-print-directory --directory /nvwal deb "PACKAGE=postgresql-$PG_MAJOR"
enter builder make --no-print-directory --directory /nvwal deb-unpatched
say "Running lintian"
enter builder sh -c 'lintian --allow-root --fail-on error /nvwal/debs/*-nvwal_*.deb /nvwal/debs/*-nvwal-unpatched_*.deb'

new_root "$debian_suite" root
cp -r builder/nvwal/debs root
# From 18 on, the JIT is a package of its own.
((PG_MAJOR < 18)) || jit=postgresql-$PG_MAJOR-jit
# The test upgrades everything with no network, so no other update may be pending by then.
quietly "Downloading Debian's packages" enter root sh -c "apt-get update && apt-get upgrade -y &&
	apt-get install -y iproute2 perl procps &&
	apt-get install -y --download-only postgresql-$PG_MAJOR ${jit:-} postgresql-$PG_MAJOR-wal2json libpmem1"
enter root --net sh -c 'ip link set lo up && prove --verbose -I /nvwal/t/deb /nvwal/t/deb/packages.pl'
