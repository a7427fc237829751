#!/bin/bash
# Install the Debian packages that a job needs, or print the command that does.
#
# Usage: deps.sh GROUP... [-- PACKAGE...]    (a group is a key of "groups")

source "$(dirname "$0")/lib.sh"

declare -A groups=(
	[build]="build-essential bison flex pkg-config perl patch bzip2 curl ca-certificates ccache
		libpmem-dev libreadline-dev zlib1g-dev libicu-dev liblz4-dev libzstd-dev libssl-dev
		libipc-run-perl"
	[test]="git strace e2fsprogs xfsprogs btrfs-progs clang libclang-rt-dev procps util-linux-extra python3 python3-matplotlib
		libfile-slurper-perl"
	[aarch64]="gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user mmdebstrap"
	[dax]="qemu-system-x86 busybox-static cpio e2fsprogs xz-utils"
	[ha]="python3-venv python3-dev libpq-dev libxml2 rsync systemd
		libcurl4-openssl-dev libjson-c-dev libncurses-dev"
	[install]="git unzip"
	[deb]="build-essential debhelper libpmem-dev"
	[test-deb]="mmdebstrap git libxml2"
	[container]="mmdebstrap podman runc e2fsprogs"
	[demo]="python3 procps"
	[demo-disks]="e2fsprogs fuse3 libfuse3-dev"
	[bench]="python3 python3-matplotlib procps numactl fuse3 libfuse3-dev valgrind sysbench"
	[lint]="libfuse3-dev clang-format clang-tidy shellcheck libfile-slurper-perl libperl-critic-perl perltidy python3-venv"
)

wanted=()
while (($# > 0)); do
	group=$1
	shift
	[[ $group != -- ]] || { wanted+=("$@") && break; }
	[[ -v groups[$group] ]] ||
		die "there is no group of dependencies named \"$group\"" "The groups are: ${!groups[*]}."
	read -r -d '' -a packages <<<"${groups[$group]}" || true
	wanted+=("${packages[@]}")
done

if ! command -v dpkg-query >/dev/null; then
	say "This is not a Debian system; assuming that it has the equivalents of: ${wanted[*]}"
	exit 0
fi

installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n')
missing=()
for package in "${wanted[@]}"; do
	grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

((EUID == 0)) ||
	die "some packages are missing, and only root can install them" \
		"Run: sudo sh -c 'apt-get update && apt-get install -y --no-install-recommends ${missing[*]}'"

open_cache
lock packages
say "Installing ${missing[*]}"
log=$cache/packages.log
# One unreachable repository fails the update, yet ours may well be there.
apt-get update >"$log" 2>&1 || true
DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
	install -y --no-install-recommends "${missing[@]}" >>"$log" 2>&1 </dev/null ||
	die_with_log "$log" "could not install the missing packages"
