#!/bin/bash
# Collect in DIRECTORY the files that Containerfile.unpatched adds to a PostgreSQL image.
# This runs as root in a throwaway copy of that image.
#
# Usage: image-files.sh prepare|build DIRECTORY
#   prepare    collect libpmem, and install the compiler and the server's headers
#   build      compile nvwal, and collect it
#
# It does not use lib.sh, so that a change to the checkout does not repeat "prepare".

set -euo pipefail
shopt -s inherit_errexit nullglob
umask 022
export DEBIAN_FRONTEND=noninteractive

step=$1 added=$2

die() {
	printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
	exit 1
}

installed_packages() {
	dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort
}

# libpmem, and each package that it needs and the image lacks.
collect_libpmem() {
	local before file directory
	before=$(installed_packages)
	apt-get install -y --no-install-recommends libpmem1
	installed_packages | comm -13 <(echo "$before") - | xargs --no-run-if-empty dpkg --listfiles |
		while read -r file; do
			# Slim images leave out some of a package's files.
			[[ -f $file ]] || continue
			# /lib is a link to /usr/lib, and must remain one.
			directory=$added$(realpath "${file%/*}")
			mkdir -p "$directory"
			cp --archive "$file" "$directory"
		done
}

# They must be those of the image's own release, and not of the newest.  The package is only
# unpacked, because it depends on Clang and LLVM, which nvwal does not use.
unpack_headers() {
	local package=postgresql-server-dev-$major version
	version=$(dpkg-query --show --showformat '${Version}' "postgresql-$major")
	cd "$(mktemp -d)"
	apt-get -o APT::Sandbox::User=root download "$package=$version" ||
		die "could not download $package $version, which has the headers of this image's server" \
			"Repositories drop old releases. Pull the newest image of PostgreSQL $major, and build again."
	dpkg-deb --fsys-tarfile ./*.deb | tar --extract --keep-directory-symlink --directory /
}

servers=(/usr/lib/postgresql/*/bin/postgres)
((${#servers[@]} == 1)) ||
	die "the base image has ${#servers[@]} PostgreSQL servers in /usr/lib/postgresql, and must have one" \
		"Set BASE to a Debian image of PostgreSQL, such as postgres:18."
major=$(cut -d / -f 5 <<<"${servers[0]}")

case $step in
prepare)
	apt-get update
	unpack_headers
	collect_libpmem
	apt-get install -y --no-install-recommends gcc make libc6-dev libpmem-dev libpq-dev libkrb5-dev libssl-dev
	# A new named volume takes the mode of its mount point, so the server can write to it under any UID.
	install -d -m 1777 "$added/var/lib/nvwal"
	;;
build)
	make=(make --directory "$(dirname "$0")/.." "PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config")
	"${make[@]}" clean
	"${make[@]}" --jobs "$(nproc)" install "DESTDIR=$added"
	;;
*) die "there is no step \"$step\"" "The steps are prepare and build." ;;
esac
