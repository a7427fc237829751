#!/bin/bash
# Run unpatched_package.pl in a throwaway Debian 12, with an empty build cache.

source "$(dirname "$0")/../../scripts/lib.sh"
source "$checkout/t/deb/roots.sh"
source "$checkout/t/checks.sh"

prove_in_new_root unpatched_package.pl make
