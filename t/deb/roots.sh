# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets cache
# Minimal Debian systems in the cache, out of sight of the machine's own PostgreSQL.

source "$scripts/apt.sh"

((EUID == 0)) || die "mmdebstrap and chroot need root" "Run this as root, or choose other tests with TESTS."
open_cache
mkdir -p "$cache/roots"
log=$cache/roots/$(basename "$0" .sh)-$PG_MAJOR.log
: >"$log"
PATH=$PATH:/usr/sbin

# quietly WHAT COMMAND...
quietly() {
	say "$1"
	"${@:2}" >>"$log" 2>&1 || die_with_log "$log" "this failed: $1"
}

# base_system SUITE: print the path of its archive.
base_system() (
	local archive=$cache/roots/$1.tar
	lock "roots/$1"
	if [[ ! -f $archive ]]; then
		quietly "Installing a minimal Debian $1" bootstrap "$1" "$archive.new" --variant minbase --format tar \
			--aptopt 'APT::Install-Recommends "false"' --dpkgopt force-unsafe-io
		mv "$archive.new" "$archive"
	fi
	echo "$archive"
)

# new_root SUITE DIRECTORY: with this checkout in /nvwal, and the suite's security updates on offer.
new_root() {
	local archive security
	archive=$(base_system "$1")
	copy_checkout "$2/nvwal"
	tar --extract --file "$archive" --directory "$2"
	cp /etc/hosts /etc/resolv.conf "$2/etc"
	security=$(security_mirror)
	[[ -z $security || $1 == sid ]] || echo "deb $security $1-security main" >>"$2/etc/apt/sources.list"
	touch "$2/throwaway"
}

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
		env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "PG_MAJOR=$PG_MAJOR" \
		${http_proxy:+"http_proxy=$http_proxy"} "$@"
}

# prove_in_new_root TEST [PACKAGE...]: run a file of t/deb in a Debian 12 that has those packages.
prove_in_new_root() {
	new_root bookworm root
	# Builds need the network, so the cluster must not listen on it.
	mkdir -p root/etc/postgresql-common/createcluster.d
	echo "listen_addresses = ''" >root/etc/postgresql-common/createcluster.d/private.conf
	quietly "Installing the tools of the test" enter root sh -c \
		"apt-get update && apt-get install -y perl procps sudo ${*:2}"
	enter root prove --verbose -I /nvwal/t/deb "/nvwal/t/deb/$1"
}
