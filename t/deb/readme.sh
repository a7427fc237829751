#!/bin/bash
# Run readme.pl in a throwaway Debian 12, with an empty build cache.

source "$(dirname "$0")/../../scripts/lib.sh"
source "$checkout/t/deb/roots.sh"
source "$checkout/t/checks.sh"

new_root bookworm root
# The build needs the network, so the cluster must not listen on it.
mkdir -p root/etc/postgresql-common/createcluster.d
echo "listen_addresses = ''" >root/etc/postgresql-common/createcluster.d/private.conf
quietly "Installing the tools of the test" enter root sh -c \
	'apt-get update && apt-get install -y locales make perl procps sudo'
enter root prove --verbose -I /nvwal/t/deb /nvwal/t/deb/readme.pl
