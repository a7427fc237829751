# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh and apt.sh set the variables
# Get the programs of Debian packages without installing them, which would
# start their services.

source "$scripts/apt.sh"

# unpack_packages NAME PACKAGE...: print the directory that has their programs.
unpack_packages() (
	local home=$cache/$1 package
	open_cache
	lock "$1"
	if [[ $(cat "$home/packages" 2>/dev/null) != "${*:2}" ]]; then
		say "Unpacking ${*:2} in $home"
		rm -rf "$home"
		mkdir -p "$home/download"
		cd "$home/download" || exit
		{ open_private_apt "$PWD" deb "$(machine_suite)" && apt-get "${private_apt[@]}" download "${@:2}"; } \
			>"$home.log" 2>&1 || die_with_log "$home.log" "could not download ${*:2} with apt"
		for package in *.deb; do
			dpkg-deb -x "$package" "$home"
		done
		rm -rf "$home/download"
		echo "${*:2}" >"$home/packages"
	fi
	echo "$home/usr/bin"
)
