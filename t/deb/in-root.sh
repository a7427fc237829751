#!/bin/bash
# Run "make deb" in one Debian root, which stays in the cache, and packages.pl in
# a throwaway one.  The machine's own PostgreSQL is out of their sight.

source "$(dirname "$0")/../../scripts/lib.sh"
source "$scripts/apt.sh"

((EUID == 0)) || die "debootstrap and chroot need root" "Run this as root, or choose other tests with TESTS."
open_cache
lock roots
base=$cache/roots/base builder=$cache/roots/builder root=$cache/roots/test log=$cache/roots.log
PATH=$PATH:/usr/sbin

# enter ROOT [UNSHARE-OPTION] COMMAND...: its mounts and processes end with it.
enter() {
	local directory=$1 namespaces=(--mount --pid --ipc --fork --kill-child)
	shift
	[[ $1 != --* ]] || { namespaces+=("$1") && shift; }
	# shellcheck disable=SC2016 # for the inner shell
	unshare "${namespaces[@]}" sh -ec '
		mount -t proc proc "$0/proc"
		mount --rbind /dev "$0/dev"
		mount -t tmpfs tmpfs "$0/dev/shm"
		chroot "$0" "$@"' "$directory" \
		env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
		${http_proxy:+"http_proxy=$http_proxy"} "$@"
}

# quietly WHAT COMMAND...
quietly() {
	say "$1"
	"${@:2}" >>"$log" 2>&1 || die_with_log "$log" "this failed: $1"
}

: >"$log"
if [[ ! -f $base.done ]]; then
	rm -rf --one-file-system "$cache/roots"
	mkdir -p "$base"
	quietly "Installing a minimal Debian 12" unshare --mount \
		debootstrap --variant minbase --include iproute2,perl,procps bookworm "$base" "$(machine_mirror)"
	echo 'APT::Install-Recommends "false";' >"$base/etc/apt/apt.conf.d/no-recommends"
	echo force-unsafe-io >"$base/etc/dpkg/dpkg.cfg.d/throwaway"
	touch "$base.done"
fi

[[ -d $builder ]] || { cp -a --no-target-directory "$base" "$builder.new" && mv "$builder.new" "$builder"; }
cp /etc/hosts /etc/resolv.conf "$builder/etc"
rm -rf --one-file-system "$builder/nvwal" "$root"
mkdir "$builder/nvwal"
tar --create --directory "$checkout" --exclude .git --exclude ./debs . | tar --extract --directory "$builder/nvwal"
quietly "Installing make and lintian" enter "$builder" sh -c 'apt-get update && apt-get install -y make lintian'
enter "$builder" make --no-print-directory --directory /nvwal deb
say "Running lintian"
enter "$builder" sh -c 'lintian --allow-root --fail-on error /nvwal/debs/*-nvwal_*.deb'

trap 'rm -rf --one-file-system "$root"' EXIT
cp -a "$base" "$root"
cp /etc/hosts /etc/resolv.conf "$root/etc"
cp -r "$builder/nvwal/debs" "$checkout/t/deb/packages.pl" "$root"
quietly "Downloading Debian's packages" enter "$root" sh -c \
	'apt-get update && apt-get install -y --download-only postgresql-15 postgresql-15-wal2json libpmem1'
enter "$root" --net sh -c 'ip link set lo up && prove --verbose /packages.pl'
