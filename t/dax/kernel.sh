#!/bin/bash
# Print the path of a directory with the guest's kernel: "vmlinuz", and in
# "modules" those that it needs, numbered in the order to load them.
#
# Debian's package is unpacked into the cache.  It is never installed.

# shellcheck source=../../scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=../../scripts/apt.sh
source "$checkout/scripts/apt.sh"

wanted=(virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 nd_pmem nfit)

download() {
	local package
	open_private_apt "$scratch/apt" deb "$(machine_suite)" &&
		package=$(apt-cache "${private_apt[@]}" depends linux-image-amd64 |
			awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2 }' | grep .) &&
		extract_packages "$scratch/files" "$package"
}

# add_module NAME: after those that it depends on, unless it is built in.
declare -A seen=()
added=10
add_module() {
	local name=${1//-/_} file dependency
	[[ ! -v seen[$name] ]] || return 0
	seen[$name]=1
	file=$(find "$scratch/files" -name "${name//_/[-_]}.ko*" -print -quit)
	[[ -n $file ]] || return 0
	xz --decompress --force --stdout "$file" >"$scratch/$name.ko"
	for dependency in $(tr '\0' '\n' <"$scratch/$name.ko" | LC_ALL=C sed -n '/^depends=/{s///;s/,/ /g;p}'); do
		add_module "$dependency"
	done
	mv "$scratch/$name.ko" "$scratch/kernel/modules/$((added++))-$name.ko"
}

kernel=$cache/dax-kernel
open_cache
lock dax-kernel
if [[ $(cat "$kernel/wanted" 2>/dev/null) != "${wanted[*]}" ]]; then
	say "Downloading a kernel for the virtual machine"
	scratch=$(mktemp -d "$kernel.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	download >"$kernel.log" 2>&1 ||
		die_with_log "$kernel.log" "could not download the kernel that Debian's linux-image-amd64 names"
	mkdir -p "$scratch/kernel/modules"
	install -m 644 "$scratch"/files/boot/vmlinuz-* "$scratch/kernel/vmlinuz"
	for module in "${wanted[@]}"; do
		add_module "$module"
	done
	echo "${wanted[*]}" >"$scratch/kernel/wanted"
	rm -rf "$kernel"
	mv "$scratch/kernel" "$kernel"
fi
echo "$kernel"
