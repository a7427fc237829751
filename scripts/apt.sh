# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets cache
# Download from this machine's own mirror without root, and without changing
# the system's apt set-up: the source list and the indexes are private.

# The release that this machine runs, such as "bookworm".
machine_suite() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# The mirror that apt is configured to get that release from.
machine_mirror() {
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
		awk -v suite="$(machine_suite)" '
			!found && $2 == "main" && ($1 == suite || $1 ~ /^(stable|testing|unstable|sid)$/) {
				print $3
				found = 1
			}
			END { exit !found }'
}

# The mirror that apt is configured to get security updates from, or nothing.
security_mirror() {
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
		awk '!found && $1 ~ /-security$/ { print $2; found = 1 }'
}

# bootstrap SUITE TARGET OPTION...: run mmdebstrap on that mirror, and trust it as this machine does.
bootstrap() {
	mmdebstrap "${@:3}" --aptopt "$(apt-config dump Acquire::Check-Valid-Until | grep . || echo '// as it comes')" \
		"$1" "$2" "$(machine_mirror)"
}

# open_private_apt DIRECTORY deb|deb-src SUITE
# Fetch that index, and set private_apt to the options that make apt use it.
open_private_apt() {
	local directory=$1 type=$2 suite=$3 mirror components=main
	mirror=$(machine_mirror) || return
	! grep -qx ID=ubuntu /etc/os-release || components="main universe"

	mkdir -p "$directory/sources"
	echo "$type $mirror $suite $components" >"$directory/sources/mirror.list"
	update_private_apt "$directory"
}

# open_suite_sources DIRECTORY SUITE
# Likewise for the source packages of a suite and of its security updates.  A security
# release reaches the suite itself only weeks later.  Not every suite has such updates.
open_suite_sources() {
	local mirror
	open_private_apt "$1" deb-src "$2" || return
	mirror=$(security_mirror)
	[[ -n $mirror ]] || return 0
	echo "deb-src $mirror $2-security main" >"$1/sources/security.list"
	update_private_apt "$1" || rm "$1/sources/security.list"
}

# open_source_apt DIRECTORY
# Likewise for the source packages of all the machine's repositories, which
# include its security updates.
open_source_apt() {
	local file
	mkdir -p "$1/sources"
	for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
		[[ ! -r $file ]] ||
			sed -E 's/^\s*deb\s/deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"$1/sources/${file##*/}"
	done
	update_private_apt "$1"
}

# source_versions PACKAGE: those that the private lists name, newest first.
source_versions() {
	{ apt-cache "${private_apt[@]}" showsrc --only-source "$1" || true; } | sed -n 's/^Version: //p' | sort -urV
}

update_private_apt() {
	local directory=$1
	mkdir -p "$directory/lists/partial" "$directory/cache/archives/partial"
	private_apt=(
		-o Dir::Etc::sourcelist=/dev/null
		-o "Dir::Etc::sourceparts=$directory/sources"
		-o "Dir::State::lists=$directory/lists"
		-o "Dir::Cache=$directory/cache"
		-o Acquire::Languages=none
	)
	apt-get "${private_apt[@]}" update
}

# extract_packages DIRECTORY PACKAGE...: download them through the private lists,
# and put their files there.  Installing them would start their services.
extract_packages() (
	local package
	mkdir -p "$1/download" && cd "$1/download" && apt-get "${private_apt[@]}" download "${@:2}" || exit
	for package in *.deb; do
		dpkg-deb --extract "$package" "$1" || exit
	done
	rm -r "$1/download"
)

# unpack_packages NAME PACKAGE...: likewise, once, in the cache.  Prints the
# directory that has their programs.
unpack_packages() (
	local home=$cache/$1
	open_cache
	lock "$1"
	if [[ $(cat "$home/packages" 2>/dev/null) != "${*:2}" ]]; then
		say "Unpacking ${*:2} in $home"
		rm -rf "$home"
		{ open_private_apt "$home/apt" deb "$(machine_suite)" && extract_packages "$home" "${@:2}"; } \
			>"$home.log" 2>&1 || die_with_log "$home.log" "could not download ${*:2} with apt"
		rm -rf "$home/apt"
		echo "${*:2}" >"$home/packages"
	fi
	echo "$home/usr/bin"
)
