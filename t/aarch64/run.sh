#!/bin/bash
# Build the server and nvwal for AArch64, and run tests with each program under QEMU.
#
# Usage: run.sh [TEST...]

source "$(dirname "$0")/../../scripts/lib.sh"
source "$scripts/apt.sh"
source "$checkout/t/checks.sh"

root=$cache/aarch64-libraries
libraries=$root/usr/lib/aarch64-linux-gnu

# Nothing but libraries, because QEMU looks here first for every path.
download_libraries() (
	open_cache
	lock aarch64-libraries
	[[ ! -d $root ]] || exit 0
	say "Downloading libpmem for AArch64"
	mkdir libraries
	bootstrap "$(machine_suite)" - --variant extract --architectures arm64 --include libpmem-dev --skip check/qemu 2>log |
		tar --extract --directory libraries --wildcards '*lib/*' ||
		die_with_log log "could not download libpmem for AArch64"
	mv libraries "$root"
)

# Put a script in each program's place, so that the kernel need not know QEMU.  The default CPU of
# QEMU 7.2 announces DC CVAP, which libpmem then uses, but cannot run it.
emulate() {
	local program
	for program in "$@"; do
		mv "$program" "$program.aarch64"
		# shellcheck disable=SC2016 # for the script
		printf '#!/bin/sh\nexec qemu-aarch64 -cpu cortex-a72 -L %q -0 "$0" "$0.aarch64" "$@"\n' "$root" |
			install /dev/stdin "$program"
	done
}

download_libraries
"$scripts/postgres.sh" --copy-to "$top/server" aarch64
emulate server/bin/* server/lib/postgresql/pgxs/src/test/regress/pg_regress

copy_checkout module
check "nvwal builds for AArch64" make --directory module -j "$(nproc)" install "PG_CONFIG=$top/server/bin/pg_config" \
	"COPT=-Werror -L$libraries -Wl,-rpath-link,$libraries:$root/lib/aarch64-linux-gnu"
emulate server/bin/pg_nvwal

cd "$checkout"
# QEMU hides the titles of processes, and grants MAP_SYNC on any file.  These tests mind neither.
(($# > 0)) || set -- sql/{objects,statistics}.sql t/*/{101,102,103,104,301,305,701,702,703}_*.pl
NVWAL_CYCLES=${NVWAL_CYCLES:-10} "$scripts/stage.sh" --installed "$top/server/bin/pg_config" scripts/test.sh "$@"
