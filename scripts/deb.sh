#!/bin/bash
# Build the distribution's own PostgreSQL source package with the core hook
# added, and nvwal's package for it, into ./debs.  Installs neither.
#
# PACKAGE names the source package; by default it is the newest that the
# machine's repositories have and that we have a patch for.

source "$(dirname "$0")/lib.sh"
source "$scripts/deb-lib.sh"

choose_package() {
	local major
	package=${PACKAGE:-${asked_major:+postgresql-$asked_major}}
	for major in $(supported_majors); do
		[[ -n $package || -z $(source_versions "postgresql-$major" 2>>"$log") ]] || package=postgresql-$major
	done
	[[ -n $package && -n $(source_versions "$package" 2>>"$log") ]] ||
		die "this machine's repositories have no source package ${package:-of a supported PostgreSQL} (see \"$log\")" \
			"Add a repository that has it, choose another PACKAGE, or use \"make install\"."
	PG_MAJOR=${package#postgresql-}
}

# Unpack the newest version of our release that is served as "server", and set source_version.
download_server() {
	local versions
	read_release
	versions=$(source_versions "$package" 2>>"$log")
	for source_version in $versions; do
		if [[ $source_version != "$pinned_version"-* ]]; then
			say "Passing over $package $source_version; PG_RELEASE=${source_version%%-*} would take it."
			continue
		fi
		say "Downloading $package $source_version"
		if apt-get "${private_apt[@]}" source --download-only --only-source "$package=$source_version" >>"$log" 2>&1; then
			dpkg-source --extract --no-check "${package}_${source_version#*:}.dsc" server >>"$log" 2>&1 ||
				die_with_log "$log" "could not unpack $package"
			return
		fi
		say "WARNING: $source_version is listed but not served.  An older version may lack its security fixes."
	done
	die "no repository serves $package $pinned_version (see \"$log\")" \
		"Set PG_RELEASE to the release of one that is listed: ${versions//$'\n'/ }."
}

install_build_dependencies() {
	local apt=(apt-get -o DPkg::Lock::Timeout=300 --arch-only --no-install-recommends --yes)
	! (cd server && dpkg-checkbuilddeps -B 2>/dev/null) || return 0
	((EUID == 0)) ||
		die "some packages are missing, and only root can install them" \
			"Run: sudo apt-get satisfy '$(cd server && dpkg-checkbuilddeps -B 2>&1 | sed 's/.*dependencies: //' |
				perl -pe 's/(?<!\|) (?=[a-z])(?![^(]*\))/, /g')'"
	say "Installing what $package needs to build"
	apt-get update >>"$log" 2>&1 || true
	"${apt[@]}" --simulate build-dep ./server >plan 2>&1 || die_with_log plan "could not install the build dependencies"
	! grep -E '^(Remv (postgresql|libpq)|Inst (postgresql|libpq)[^ ]* \[)' plan >&2 ||
		die "the build dependencies would change this machine's own PostgreSQL" "Build in a container or a chroot."
	DEBIAN_FRONTEND=noninteractive "${apt[@]}" build-dep ./server >>"$log" 2>&1 </dev/null ||
		die_with_log "$log" "could not install the build dependencies"
}

add_hook() {
	whole_patch server "$checkout/patches" >server/debian/patches/nvwal.patch
	printf '\nnvwal.patch\n' >>server/debian/patches/series
	package=$package hook=$hook perl -00 -i -pe \
		's/^Provides:/Provides: $ENV{hook},/m or s/\n/\nProvides: $ENV{hook}\n/ if /^Package: \Q$ENV{package}\E$/m' \
		server/debian/control
	{ changelog_entry "$package" "$server_version" "Add the hook for WAL providers." && echo; } |
		cat - server/debian/changelog >changelog
	mv changelog server/debian/changelog
}

# The server's packages are kept in the cache until the source or the patch changes.
build_server() {
	local key
	add_hook
	key="$server_version $maintainer $DEB_BUILD_OPTIONS $(sha256_of server/debian/patches/nvwal.patch)"
	server_debs=$cache/deb/$package
	[[ $(cat "$server_debs/built" 2>/dev/null) != "$key" ]] || return 0
	say "Building $package $server_version, which takes about 15 minutes on 2 cores; the log is $log"
	build_in server
	rm -rf "$server_debs"
	mkdir -p "$server_debs"
	mv ./*.deb "$server_debs"
	echo "$key" >"$server_debs/built"
}

# nvwal is built against this copy of the new server, which need not be installed.
unpack_server() {
	local name
	for name in postgresql postgresql-client postgresql-server-dev; do
		dpkg-deb --extract "$server_debs/$name-${PG_MAJOR}"_*.deb unpacked
	done
}

[[ -z ${PACKAGE:-} ]] || supported_majors | sed s/^/postgresql-/ | grep -xF -- "$PACKAGE" >/dev/null ||
	die "there is no patch for a source package named \"$PACKAGE\"" "Set PACKAGE to postgresql-15, postgresql-17 or postgresql-18."
begin_packaging

# One unreachable repository fails the update, and it may be that of the fixes.
open_source_apt "$scratch/apt" >"$log" 2>&1 ||
	say "WARNING: some repositories did not answer, so a newer version may exist; see $log"
choose_package
download_server
hook=$package-wal-provider-$(sed -n 's/^#define WAL_PROVIDER_API_VERSION //p' "$checkout/patches/xlogprovider.h")
server_version=$source_version+nvwal$nvwal_version
install_build_dependencies
build_server
unpack_server
say "Building $package-nvwal"
build_nvwal hook "${source_version%-*}" "$package (>= $server_version), $hook"

publish "$server_debs"/*.deb ./*.deb
say "The packages are in $output.  Installing them restarts PostgreSQL $PG_MAJOR:"
# From 18 on, the client and the JIT must be of the server's exact version.
printf 'sudo apt install'
for name in "$package" "postgresql-client-$PG_MAJOR" "$package-jit" "$package-nvwal"; do
	[[ -z $(find "$output" -name "${name}_*.deb") ]] || printf ' ./debs/%s_*.deb' "$name"
done
echo
