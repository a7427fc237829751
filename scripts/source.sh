#!/bin/bash
# Put PostgreSQL's unpatched source in the cache, and print its directory.
#
# It comes from PG_SOURCE (a tarball or a tree) if that is set, else from
# Debian's source package, else from PG_DOWNLOAD_URL.  Later runs keep it until
# PG_SOURCE names another, or the release changes.  "source.id", beside the
# tree, changes whenever the tree does.  If Debian serves only another release, that is
# taken with a warning, or refused with --exact.  Exits with 3 if nobody serves it.

source "$(dirname "$0")/lib.sh"
source "$scripts/apt.sh"

"$scripts/deps.sh" -- bzip2 ca-certificates curl
read_release
open_cache
lock "$PG_MAJOR/source"

tree=$cache/$PG_MAJOR/source
log=$tree.log
scratch=$(mktemp -d "$tree.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
mkdir "$scratch/tree"

have_source() {
	[[ -f $tree.id && $(<"$tree.pinned") == "${pinned_sha256:-$pinned_version}" ]]
}

# adopt ID ORIGIN: make the tree in the scratch directory the cached one.
adopt() {
	local version
	version=$(version_of_tree "$scratch/tree")
	[[ -n $version ]] ||
		die "\"$2\" is not PostgreSQL's source" \
			"Set PG_SOURCE to a release tarball, or to the directory that holds \"configure\"."
	[[ ${version%%[!0-9]*} == "$PG_MAJOR" ]] ||
		die "\"$2\" is version $version, not PostgreSQL $PG_MAJOR" \
			"Set PG_SOURCE to the source of PostgreSQL $PG_MAJOR, or unset it to have that downloaded."

	rm -rf "$tree.id" "$tree.stand-in" "$tree"
	chmod -R u+w,go-w,a+rX "$scratch/tree"
	mv "$scratch/tree" "$tree"
	echo "${pinned_sha256:-$pinned_version}" >"$tree.pinned"
	echo "$1" >"$tree.id"
}

use_tarball() {
	local id
	id=$(sha256_of "$1")
	! have_source || [[ $(<"$tree.id") != "$id" ]] || return 0
	say "Unpacking ${1##*/}"
	tar --extract --force-local --file "$1" --directory "$scratch/tree" \
		--strip-components 1 --no-same-owner ||
		die "could not unpack \"$1\"" "PG_SOURCE must be a tar archive or a directory."
	adopt "$id" "$1"
}

# A tree has no checksum to verify; it is known by its files' sizes and times.
use_tree() {
	local id
	[[ -f $1/configure ]] ||
		die "\"$1\" is not PostgreSQL's source" \
			"Set PG_SOURCE to a release tarball, or to the directory that holds \"configure\"."
	id=$(cd "$1" && find . -name .git -prune -o -type f -printf '%p %s %T@\n' | sort | sha256_of /dev/stdin)
	! have_source || [[ $(<"$tree.id") != "$id" ]] || return 0
	say "Copying PostgreSQL's source from $1"
	(cd "$1" && tar --create --exclude .git .) | tar --extract --directory "$scratch/tree" --no-same-owner
	if [[ -f $scratch/tree/config.status ]]; then
		make -C "$scratch/tree" distclean >"$log" 2>&1 ||
			die_with_log "$log" "could not clear an earlier build out of the copy of \"$1\""
	fi
	adopt "$id" "$1"
}

# verify TARBALL SHA256 HINT
verify() {
	local actual
	actual=$(sha256_of "$1")
	[[ $actual == "${2,,}" ]] || die "the SHA-256 of \"${1##*/}\" is $actual, not $2" "$3"
}

# Set tarball from Debian's source package, whose checksum apt verifies against
# the signed index.  A mirror may list versions that it does not serve, so try
# them all, ours first, unless PG_RELEASE asks for just one.
download_from_debian() {
	local package=postgresql-$PG_MAJOR versions version
	say "Looking for Debian's source package $package"
	open_suite_sources "$scratch/apt" "$debian_suite" >>"$log" 2>&1 || return
	versions=$(source_versions "$package" 2>>"$log")
	echo "$versions" >"$tree.listed"
	for version in $(grep "^$pinned_version-" <<<"$versions") $(grep -v "^$pinned_version-" <<<"$versions"); do
		[[ -z ${PG_RELEASE:-} || ${version%-*} == "$PG_RELEASE" ]] || continue
		say "Downloading $package $version"
		(cd "$scratch" && apt-get "${private_apt[@]}" source --download-only --only-source \
			"$package=$version") >>"$log" 2>&1 || continue
		tarball=$scratch/${package}_${version%-*}.orig.tar.bz2
		[[ -f $tarball ]] || continue
		[[ ${version%-*} != "$pinned_version" || -z $pinned_sha256 ]] ||
			verify "$tarball" "$pinned_sha256" "Set PG_SOURCE to a good copy of PostgreSQL $pinned_version."
		return 0
	done
	return 1
}

download_from_upstream() {
	local name=postgresql-$pinned_version.tar.bz2 url sha256=$pinned_sha256
	url=$download_url/v$pinned_version/$name
	tarball=$scratch/$name
	say "Downloading $url"
	fetch --output "$tarball" "$url" &&
		{ [[ -n $sha256 ]] || sha256=$(fetch "$url.sha256"); } ||
		(die "could not get PostgreSQL $pinned_version from Debian (see \"$log\") or from $url" \
			"Fetch $name some other way and set PG_SOURCE to its path, or choose another PG_MAJOR.") || exit 3
	verify "$tarball" "${sha256%% *}" "The download is damaged. Try again, or set PG_SOURCE to a good copy."
}

if [[ -d ${PG_SOURCE:-} ]]; then
	use_tree "$PG_SOURCE"
elif [[ -n ${PG_SOURCE:-} ]]; then
	[[ -r $PG_SOURCE ]] ||
		die "PG_SOURCE \"$PG_SOURCE\" does not exist or cannot be read" \
			"Set PG_SOURCE to a tarball or a source tree, or unset it to have the source downloaded."
	verify "$PG_SOURCE" "${PG_SOURCE_SHA256:-$pinned_sha256}" \
		"For any tarball but that in scripts/releases.txt, set PG_SOURCE_SHA256 to its published checksum."
	use_tarball "$PG_SOURCE"
elif ! have_source; then
	: >"$log"
	download_from_debian || download_from_upstream
	use_tarball "$tarball"
	[[ $(version_of_tree "$tree") == "$pinned_version" ]] || touch "$tree.stand-in"
fi
if [[ -f $tree.stand-in && -z ${PG_SOURCE:-} ]]; then
	found=$(version_of_tree "$tree")
	[[ ${1:-} != --exact ]] ||
		die "PostgreSQL $pinned_version is not served, and nvwal is not tested with $found" \
			"Add PG_RELEASE=$found to install that anyway, or set PG_SOURCE to a copy of $pinned_version."
	say "WARNING: PostgreSQL $pinned_version is not served, so this uses $found, with which nvwal is not tested."
fi
echo "$tree"
