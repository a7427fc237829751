#!/bin/bash
# Make what the guests boot from, and run the tests, one guest at a time.
#
# Usage: stage.sh t/dax/run.sh [t/dax/NAME.pl]...

# shellcheck source=../../scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

require_stage test-dax
[[ $(uname -m) == x86_64 ]] ||
	die "the guest runs this machine's programs, and they are not for x86-64" "Run this on an x86-64 machine."
(($# > 0)) || set -- t/dax/*.pl
for file in "$@"; do
	[[ -f $file ]] || die "there is no test \"$file\"" "Name tests from the top of the checkout, as in TESTS=t/dax/kill.pl."
done

kernel=$(t/dax/kernel.sh)
cp "$kernel/vmlinuz" "$work"

# The guest gets /usr and the server from this machine, read-only.
make_initramfs() {
	local root=$work/initramfs uid gid
	uid=$("${as_server_user[@]}" id -u)
	gid=$("${as_server_user[@]}" id -g)
	mkdir -p "$root"/{bin,dev,disk,etc,pmem,postgres,proc,sys,usr}
	mkdir -m 1777 "$root/tmp"
	ln -s usr/lib usr/lib64 "$root"
	cp -r "$kernel/modules" "$root"
	cp "$(command -v busybox)" "$root/bin"
	install -m 755 t/dax/init.sh "$root/init"
	echo "postgres:x:$uid:$gid::/tmp:/bin/sh" >"$root/etc/passwd"
	echo "postgres:x:$gid:" >"$root/etc/group"
	(cd "$root" && find . | cpio --quiet --create --format newc --owner 0:0) >"$work/initrd"
}
make_initramfs

# Here and not in the guest, which is many times slower.
new_cluster "$work/template" --no-locale --username postgres --wal-segsize 1

read -r -a flags <<<"${PROVE_FLAGS:-}"
PATH=$PATH:/usr/sbin "${as_server_user[@]}" prove --norc --timer -I t -I t/dax "${flags[@]}" "$@"
