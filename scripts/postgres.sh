#!/bin/bash
# Build PostgreSQL with the core hook, in the cache.
#
# Usage: postgres.sh [OPTION...] optimised|assert|stock|stock-assert|aarch64
#   --patches DIR     take the patches from DIR instead of patches/
#   --copy-to DIR     then copy the installation to DIR, where it works as well
#   --print-prefix    only print where it is, or will be, installed
#
# "assert" is lean, for the tests, and "aarch64" is that, cross-compiled with no
# libraries.  The others have what features.sh gives them.  "stock" and
# "stock-assert" are "optimised" and "assert" without the patches.
# The build tree stays beside the installation, as "build".  A changed patch is
# swapped in that tree, so that only what it touches is compiled again.

source "$(dirname "$0")/lib.sh"

patches=$checkout/patches
copy_to=
print_prefix=false
while [[ ${1:-} == --* ]]; do
	case $1 in
	--patches) patches=${2:?--patches needs a directory} && shift ;;
	--copy-to) copy_to=${2:?--copy-to needs a directory} && shift ;;
	--print-prefix) print_prefix=true ;;
	*) die "unknown option \"$1\"" "The options are listed at the top of $0." ;;
	esac
	shift
done

flavour=${1:-}
home=$cache/$PG_MAJOR/$flavour
build=$home/build
prefix=$home/install
log=$home/build.log

options=(--prefix "$prefix" --enable-debug --enable-depend --enable-tap-tests)
libraries=(--with-lz4 --with-zstd --with-ssl=openssl)
directories=(. contrib)
case $flavour in
optimised | stock) ;;
assert | stock-assert | aarch64)
	options+=(CFLAGS=-O1 --enable-cassert)
	if [[ $PG_MAJOR != 15 ]]; then
		options+=(--enable-injection-points)
		directories+=(src/test/modules/injection_points)
	fi
	;;
*) die "there is no build named \"$flavour\"" "Choose \"optimised\", \"assert\", \"stock\", \"stock-assert\" or \"aarch64\"." ;;
esac
# configure can only find --export-dynamic, which modules need, by running a program.
[[ $flavour != aarch64 ]] || libraries=(--host aarch64-linux-gnu --with-system-tzdata=/usr/share/zoneinfo
	--without-readline --without-zlib --without-icu 'LDFLAGS_EX=-Wl,--export-dynamic')
options+=("${libraries[@]}")

read_release
if $print_prefix; then
	echo "$prefix"
	exit 0
fi

# Start from clean source.  "configured" is written last and vouches for the tree.
start_afresh() {
	rm -rf "$home/configured" "$home/applied.patch" "$build"
	(lock "$PG_MAJOR/source" && cp -a "$source_tree" "$build")
	apply_patch
	say "Configuring PostgreSQL $PG_MAJOR ($flavour) in $home"
	(cd "$build" && ./configure "${options[@]}") >>"$log" 2>&1 ||
		die_with_log "$log" "could not configure PostgreSQL"
	echo "$configuration" >"$home/configured"
}

apply_patch() {
	run_patch "$build" --silent <"$home/wanted.patch"
	cp "$home/wanted.patch" "$home/applied.patch"
}

swap_patch() {
	say "The patch has changed"
	rm "$home/configured"
	run_patch "$build" --silent --reverse <"$home/applied.patch"
	apply_patch
	echo "$configuration" >"$home/configured"
}

# Copy make's output to the log, with a sign of life every ten seconds.
show_progress() {
	local line files=0 shown=$SECONDS
	while IFS= read -r line; do
		printf '%s\n' "$line"
		[[ $line != *' -c -o '* ]] || ((++files))
		if ((SECONDS - shown >= 10)); then
			shown=$SECONDS
			printf '    %d files compiled (a full build has about 1400), %d s\n' "$files" "$SECONDS" >&2
		fi
	done >>"$log"
}

# The programs and modules find libpq relative to themselves, so that a copy of
# the installation needs nothing in the cache.
compile_and_install() {
	# shellcheck disable=SC2016 # for the dynamic linker
	local directory make=(make -j "$(nproc)" 'rpathdir=$$ORIGIN/../lib:$$ORIGIN/..')
	say "Building PostgreSQL $PG_MAJOR ($flavour); the first time takes a few minutes"
	for directory in "${directories[@]}"; do
		"${make[@]}" -C "$build/$directory" all && "${make[@]}" -j 1 -C "$build/$directory" install || exit
	done 2>&1 | show_progress || {
		# A parallel make goes on after an error, so the log's end may not show it.
		grep -m 10 -A 2 -E ': (fatal )?error: |undefined reference|No space left|\*\*\* ' "$log" >&2 || true
		die "could not build PostgreSQL" "The whole log is \"$log\"."
	}
	say "Installed PostgreSQL $PG_MAJOR ($flavour) in $prefix"
}

"$scripts/deps.sh" build
if [[ $flavour == optimised || $flavour == stock ]]; then
	features=$("$scripts/features.sh")
	mapfile -t -O "${#options[@]}" options <<<"$features"
	options+=(--enable-option-checking=fatal)
fi
source_tree=$("$scripts/source.sh")
lock "$PG_MAJOR/$flavour"
mkdir -p "$home"

# Through PATH and not CC, or every extension built later would need ccache too.
export PATH=/usr/lib/ccache:$PATH CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}
export CCACHE_BASEDIR=$build CCACHE_NOHASHDIR=1

# On the clean source first, so that a bad patch spoils no build.
{ [[ $flavour == stock* ]] || whole_patch "$source_tree" "$patches"; } >"$home/wanted.patch"
configuration="$(<"$source_tree.id") ${options[*]}"
key="$configuration ${directories[*]} $(sha256_of "$home/wanted.patch")"

if [[ ! -x $prefix/bin/postgres || $(cat "$home/installed" 2>/dev/null) != "$key" ]]; then
	rm -f "$home/installed" "$log"
	if [[ $(cat "$home/configured" 2>/dev/null) != "$configuration" ]]; then
		start_afresh
	elif ! cmp -s "$home/wanted.patch" "$home/applied.patch"; then
		swap_patch
	fi
	compile_and_install
	echo "$key" >"$home/installed"
fi

# Still under the lock, so that nobody's rebuild is half way through.
[[ -z $copy_to ]] || cp -a --reflink=auto --no-target-directory "$prefix" "$copy_to"
