# shellcheck shell=bash
# What the tests of the images share: Podman with private storage, and the base images.
#
# The storage goes when the test ends.  To keep the images for the next run, set NVWAL_IMAGES
# to the absolute path of a directory that is used for nothing else.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source "$here/../../scripts/lib.sh"
source "$checkout/t/deb/roots.sh"
source "$checkout/t/checks.sh"

store=${NVWAL_IMAGES:-$top}
mkdir -p "$store"

# vfs copies the whole image for each container, but also works on top of an overlay.
driver=(--storage-driver vfs)
if grep -qw overlay /proc/filesystems && [[ $(stat --file-system --format %T "$store") =~ ^(ext2/ext3|xfs)$ ]]; then
	driver=(--storage-driver overlay --storage-opt overlay.skip_mount_home=true)
fi

podman() {
	command podman --root "$store/storage" --runroot "$store/run" --tmpdir "$store/tmp" "${driver[@]}" \
		--cgroup-manager cgroupfs --events-backend none "$@"
}

# Podman's default limits can be above those that we have ourselves.
limits=(--ulimit nofile=4096 --ulimit nproc=4096)

remove_containers() {
	podman rm --all --force --time 0 >/dev/null
	podman volume rm --all >/dev/null
}

trap 'remove_containers; rm -rf --one-file-system "$top"' EXIT

import_debian() {
	podman image exists localhost/base ||
		quietly "Importing the base image" podman import "$(base_system bookworm)" localhost/base
}

# build OPTION... DIRECTORY.  Only Docker's format records all that an image can set.
build() {
	podman build "${limits[@]}" --network host --layers --format docker --pull=never "$@"
}

# build_on official|cloudnativepg TAG: make localhost/that, a stand-in for that project's
# image, and add nvwal to it.
build_on() {
	import_debian
	quietly "Making a stand-in for the $1 image" build --file "$here/Containerfile.bases" --target "$1" \
		--build-arg "SECURITY_MIRROR=$(security_mirror)" --tag "$1" "$checkout"
	quietly "Adding nvwal to it" build --file "$checkout/Containerfile.unpatched" \
		--build-arg "BASE=localhost/$1" --tag "$2" "$checkout"
}

# same_settings IMAGE IMAGE: the user, entry point, command, environment, volumes and so on.
same_settings() {
	local format='{{.User}} {{json .Entrypoint}} {{json .Cmd}} {{json .Env}} {{json .Volumes}}'
	format="{{with .Config}}$format {{json .ExposedPorts}} {{.StopSignal}} {{.WorkingDir}}{{end}}"
	podman image inspect --format "$format" "$1" >"$top/settings" &&
		podman image inspect --format "$format" "$2" | diff "$top/settings" -
}

# eventually COMMAND...: wait until it succeeds, for a minute at most.
eventually() {
	local deadline=$((SECONDS + 60))
	until "$@" >"$top/attempt" 2>&1; do
		((SECONDS < deadline)) || { cat "$top/attempt" && return 1; }
		sleep 0.5
	done
}

# from_manual HEADING LANGUAGE: the blocks of code in that language under that heading of
# docs/containers.md.
from_manual() {
	awk -v heading="$1" -v language="$2" '
		/^ *```/ { fenced = !fenced; wanted = fenced && section == heading && $1 == "```" language; next }
		!fenced && /^#/ { section = $0; sub(/^#+ /, "", section) }
		wanted { print; found = 1 }
		END { exit !found }
	' "$checkout/docs/containers.md" || die "docs/containers.md has no $2 under \"$1\""
}
