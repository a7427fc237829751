# shellcheck shell=bash
# For tests that are shell scripts: a scratch directory, "top", and ways to assert.

top=$(mktemp -d "${NVWAL_TMPDIR:-/var/tmp}/nvwal.XXXXXX")
chmod 755 "$top"
trap 'rm -rf --one-file-system "$top"' EXIT
cd "$top" || exit

# copy_checkout DIRECTORY: without what was built in it.
copy_checkout() {
	mkdir -p "$1"
	# shellcheck disable=SC2154 # lib.sh sets it
	tar --create --directory "$checkout" --exclude .git --exclude ./debs --exclude ./pg_nvwal \
		--exclude '*.o' --exclude '*.so' . | tar --extract --directory "$1"
}

# check NAME COMMAND...
check() {
	"${@:2}" >"$top/output" 2>&1 || { cat "$top/output" >&2 && die "not ok: $1"; }
	echo "ok: $1"
}

# refuses PATTERN COMMAND...
refuses() {
	! "${@:2}" >"$top/refusal" 2>&1 && grep -e "$1" "$top/refusal"
}

# prints TEXT COMMAND...
prints() {
	diff <(echo "$1") <("${@:2}")
}
