#!/bin/bash
# Try the patches on the newest release that is served, of each major or of PG_MAJOR.  If that
# is newer than the pinned release, build the server and nvwal too.  The cache is left alone.

source "$(dirname "$0")/lib.sh"
source "$scripts/apt.sh"

# One major's failure must not hide another's.
if [[ -z $asked_major ]]; then
	failed=()
	for major in $(supported_majors); do
		PG_MAJOR=$major "$0" || failed+=("$major")
	done
	((${#failed[@]} == 0)) || die "the check failed for PostgreSQL ${failed[*]}"
	exit 0
fi

unset PG_RELEASE PG_SOURCE PG_SOURCE_SHA256
"$scripts/deps.sh" -- ca-certificates curl patch
read_release
NVWAL_CACHE=$(mktemp -d)
export NVWAL_CACHE
trap 'rm -rf "$NVWAL_CACHE"' EXIT
chmod 755 "$NVWAL_CACHE"

# The releases of this major that Debian or the download site lists, newest first.
listed_releases() {
	{
		if open_suite_sources "$NVWAL_CACHE/apt" "$debian_suite" &>/dev/null; then
			source_versions "postgresql-$PG_MAJOR" | sed 's/-.*//'
		else
			say "WARNING: could not get the list of Debian's source packages in $debian_suite."
		fi
		fetch "$download_url/" | sed -n 's,.*href="v\([0-9.]*\)/.*,\1,p' ||
			say "WARNING: could not get the list of releases at $download_url."
	} | sed -n "/^$PG_MAJOR\.[0-9]*\$/p" | sort -urV
}

for release in $(listed_releases); do
	! is_older "$release" "$pinned_version" || break
	export PG_RELEASE=$release
	status=0
	tree=$("$scripts/source.sh" 2>"$NVWAL_CACHE/source.err") || status=$?
	if ((status == 3)); then
		say "WARNING: PostgreSQL $release is listed, but not served."
		continue
	fi
	cat "$NVWAL_CACHE/source.err" >&2
	((status == 0)) || exit "$status"

	whole_patch "$tree" "$checkout/patches" >/dev/null
	if [[ $release == "$pinned_version" ]]; then
		echo "PostgreSQL $release is the newest that is served.  It is pinned, and the patches fit."
	else
		"$scripts/stage.sh" true
		echo "PostgreSQL $release is newer than $pinned_version.  The patches fit, and it builds with nvwal."
		echo "To pin it, follow CONTRIBUTING.md.  The tarball's SHA-256 is $(<"$tree.id")."
	fi
	exit 0
done
die "nobody serves PostgreSQL $pinned_version, or a later release of $PG_MAJOR" \
	"Check the network and apt's sources, or set PG_DOWNLOAD_URL to a mirror."
