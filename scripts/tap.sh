#!/bin/bash
# Start one TAP test for prove.  Under root, only a *_root.pl test stays root;
# it must run its servers as $NVWAL_TEST_USER.

source "$(dirname "$0")/lib.sh"

if [[ $1 == *_root.pl ]]; then
	# A port's lock file is writable only by the user who made it.
	PG_TEST_PORT_DIR=$TESTDATADIR/root-ports perl "$1"
else
	PG_TEST_PORT_DIR=$TESTDATADIR/ports "${as_server_user[@]}" perl "$1"
fi | "$scripts/check-skips.pl" "$1"
