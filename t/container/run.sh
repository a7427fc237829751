#!/bin/bash
# Run the tests of the container images, or those that TESTS names.  Each has a mount
# namespace of its own, so that no mount outlives it.

source "$(dirname "$0")/../../scripts/lib.sh"

((EUID == 0)) || die "these tests mount filesystems, and so need root" "Run this as root."
cd "$checkout"
all=(t/container/{unpatched,cloudnativepg,hook}.sh)
read -r -a tests <<<"${TESTS:-${all[*]}}"
for file in "${tests[@]}"; do
	[[ " ${all[*]} " == *" $file "* ]] || die "\"$file\" is not a test of the images" "The tests are: ${all[*]}."
done
for file in "${tests[@]}"; do
	say "$file"
	unshare --mount "$checkout/$file"
done
