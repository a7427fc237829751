# shellcheck shell=bash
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

# open_private_apt DIRECTORY deb|deb-src SUITE
# Fetch that index, and set private_apt to the options that make apt use it.
open_private_apt() {
	local directory=$1 type=$2 suite=$3 mirror components=main
	mirror=$(machine_mirror) || return
	! grep -qx ID=ubuntu /etc/os-release || components="main universe"

	mkdir -p "$directory/lists/partial" "$directory/cache/archives/partial"
	echo "$type $mirror $suite $components" >"$directory/sources.list"
	private_apt=(
		-o "Dir::Etc::sourcelist=$directory/sources.list"
		-o Dir::Etc::sourceparts=-
		-o "Dir::State::lists=$directory/lists"
		-o "Dir::Cache=$directory/cache"
		-o Acquire::Languages=none
	)
	apt-get "${private_apt[@]}" update
}
