#!/bin/bash
# Build a package of nvwal alone, for the distribution's own server, into ./debs.
# It builds no PostgreSQL, and does not install the result.
#
# The server's headers are downloaded and unpacked, but not installed.  apt would install
# postgresql-server-dev-NN in its newest version, and upgrade and restart the server with it.
#
# PG_MAJOR chooses the server.  By default it is the newest that is installed, or
# else the newest that the machine's repositories have.

source "$(dirname "$0")/lib.sh"
source "$scripts/deb-lib.sh"

majors=(18 17 16 15)

# installed_version PACKAGE: prints nothing if it is not installed.
installed_version() {
	{ dpkg-query --show --showformat '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null || true; } |
		sed -n 's/^installed //p'
}

# listed_versions PACKAGE: those that the repositories list, newest first.
listed_versions() {
	apt-cache "${private_apt[@]}" madison "$1" 2>>"$log" |
		awk -v name="$1" '$1 == name && $NF == "Packages" { print $3 }' | sort -urV
}

# Fetch fresh lists of the machine's repositories, and leave the system's own lists alone.
open_repositories() {
	local file
	mkdir -p apt/sources
	for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
		[[ ! -r $file ]] || cp "$file" apt/sources
	done
	update_private_apt "$PWD/apt" >"$log" 2>&1 || say "WARNING: some repositories did not answer; see $log"
}

choose_major() {
	local versions_of major
	[[ -z $asked_major ]] || return 0
	for versions_of in installed_version listed_versions; do
		for major in "${majors[@]}"; do
			[[ -z $("$versions_of" "postgresql-$major") ]] || { PG_MAJOR=$major && return; }
		done
	done
	die "no supported PostgreSQL is installed, and this machine's repositories have none (see \"$log\")" \
		"Add a repository that has one of these major versions: ${majors[*]}."
}

# Unpack the headers, pg_config and PGXS in ./unpacked, and set "release" to theirs.  Those of
# the installed server come first.  Repositories drop old versions, so the newest is the next choice.
unpack_headers() {
	local version
	for version in ${installed%+nvwal*} $(listed_versions "postgresql-server-dev-$PG_MAJOR"); do
		rm -rf unpacked
		extract_packages "$PWD/unpacked" "postgresql-server-dev-$PG_MAJOR=$version" \
			"postgresql-client-$PG_MAJOR=$version" >>"$log" 2>&1 || continue
		release=${version%-*}
		return
	done
	die "no repository serves postgresql-server-dev-$PG_MAJOR (see \"$log\")" \
		"Add a repository that has it, or set PG_MAJOR to the major version of your server."
}

[[ " ${majors[*]} " == *" $PG_MAJOR "* ]] ||
	die "PostgreSQL \"$PG_MAJOR\" is not supported" "Set PG_MAJOR to one of: ${majors[*]}."
begin_packaging
open_repositories
choose_major
server=postgresql-$PG_MAJOR
installed=$(installed_version "$server")
unpack_headers

say "Building $server-nvwal-unpatched with the headers of PostgreSQL $release; the log is $log"
build_nvwal unpatched "$release" "$server (>= $release)"
publish ./*.deb

if [[ -n $installed ]] && dpkg --compare-versions "$installed" lt "$release"; then
	say "WARNING: no repository serves the headers of your $server $installed any more." \
		"Installing this package also upgrades the server to $release or later, which restarts it."
fi
say "The package is in $output.  To install it:"
echo "sudo apt install ./debs/$server-nvwal-unpatched_*.deb"
