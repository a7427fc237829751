# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets cache, checkout and scripts
# What deb.sh and deb-unpatched.sh share: a place to build, and the build of nvwal's own package.

source "$scripts/apt.sh"

output=$PWD/debs
maintainer="${DEBFULLNAME:-Local nvwal build} <${DEBEMAIL:-nobody@nvwal.invalid}>"
export DEB_BUILD_OPTIONS=${DEB_BUILD_OPTIONS-nocheck noautodbgsym}

# Install the packaging tools, set log and nvwal_version, and change to a scratch directory.
begin_packaging() {
	command -v apt-get >/dev/null || die "this is not a Debian system" "Use \"make install\"."
	mkdir -p "$output" && [[ -w $output ]] ||
		die "\"$output\" cannot be written" "Run this in a directory of your own, or as the user who made that one."
	"$scripts/deps.sh" deb
	nvwal_version=$(nvwal_version <"$checkout/META.json")
	open_cache
	lock deb
	log=$cache/deb.log
	scratch=$(mktemp -d "$cache/deb.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	chmod 755 "$scratch"
	cd "$scratch" || exit
}

# changelog_entry SOURCE VERSION TEXT
changelog_entry() {
	printf '%s (%s) %s; urgency=medium\n\n  * %s\n\n -- %s  %s\n' "$1" "$2" "$(machine_suite)" "$3" \
		"$maintainer" "$(date --rfc-email)"
}

# build_in DIRECTORY: the packages land beside it.
build_in() {
	(cd "$1" && dpkg-buildpackage --build=any --no-sign) >>"$log" 2>&1 ||
		die_with_log "$log" "could not build the $1's packages"
}

# build_nvwal hook|unpatched RELEASE DEPENDS
# Build that kind of package against the server's files in ./unpacked, which are of a
# release such as 15.20.  DEPENDS says which servers the package accepts.
build_nvwal() {
	local kind=$1 release=$2 depends=$3 file
	mkdir module
	(cd "$checkout" && tar --create --exclude '*.o' --exclude '*.bc' Makefile LICENSE README.md CHANGELOG.md \
		nvwal.c nvwal.control nvwal--*.sql docs monitoring patches/xlogprovider.h scripts src) |
		tar --extract --directory module --no-same-owner
	mv module/scripts/debian module
	{ echo && cat "module/debian/control.$kind"; } >>module/debian/control
	for file in control alternatives; do
		maintainer=$maintainer depends=$depends perl -i -pe 's/@(\w+)@/$ENV{$1}/g' "module/debian/$file"
	done
	changelog_entry nvwal "$nvwal_version+pg$release" "Build for PostgreSQL $release." >module/debian/changelog
	build_in module
}

# publish FILE...: copy packages to ./debs.  Those of an earlier run would make a wildcard ambiguous.
publish() {
	local file name
	for file in "$@"; do
		name=${file##*/}
		rm -f "$output/${name%%_*}"_*.deb
		cp "$file" "$output"
	done
}
