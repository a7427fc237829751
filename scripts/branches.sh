#!/bin/bash
# Turn the series in patches/ into Git branches of PostgreSQL, or write those back.
#
# Usage: branches.sh make|write-back REPOSITORY
#
# For each major there is a branch nvwal-MAJOR, with a commit for each patch, on the
# tag stock-MAJOR.  That is the release's own tag if the repository has it.

source "$(dirname "$0")/lib.sh"

[[ -n ${2:-} ]] || die "no repository was named" "Add REPO=DIRECTORY, which may be new or a clone of PostgreSQL."
repository=$(absolute_path "$2")
mapfile -t majors < <(supported_majors)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Git, on a tree and an index of our own, so that a clone's stay as they are.
in_scratch() {
	GIT_INDEX_FILE=$scratch/index git -C "$scratch/tree" --git-dir "$git_directory" --work-tree . \
		-c user.name="${GIT_AUTHOR_NAME:-nvwal}" -c user.email="${GIT_AUTHOR_EMAIL:-nobody@nvwal.invalid}" "$@"
}

# Print the ID of the scratch tree, as it is now.
record() {
	in_scratch add --all --force && in_scratch write-tree
}

check_out() {
	rm -rf "$scratch/tree" "$scratch/index"
	mkdir "$scratch/tree"
	in_scratch read-tree --reset -u "$1"
}

tag_stock() {
	local commit
	read_release
	if ! commit=$(git -C "$repository" rev-parse --quiet --verify "REL_${pinned_version/./_}"); then
		rm -rf "$scratch/tree" "$scratch/index"
		cp -a "$("$scripts/source.sh")" "$scratch/tree"
		commit=$(in_scratch commit-tree -m "PostgreSQL $pinned_version" "$(record)")
	fi
	git -C "$repository" tag --force "stock-$PG_MAJOR" "$commit" >/dev/null
}

make_branch() {
	local step name message commit=stock-$PG_MAJOR
	! git -C "$repository" rev-parse --quiet --verify "nvwal-$PG_MAJOR" >/dev/null ||
		die "\"$repository\" has a branch nvwal-$PG_MAJOR already" "Write it back or rename it first, or choose another REPO."
	tag_stock
	check_out "$commit"
	for step in "$checkout"/patches/[0-9]*.patch; do
		apply_step "$scratch/tree" "$step"
		name=$(basename "$step" .patch)
		message=$(sed '/^--- a\//,$d' "$step")
		commit=$(in_scratch commit-tree -p "$commit" -m "$message" -m "Patch: ${name#*-}" "$(record)")
	done
	git -C "$repository" branch "nvwal-$PG_MAJOR" "$commit"
	say "Made branch nvwal-$PG_MAJOR in $repository"
}

# list_fixes DIRECTORY: apply this major's fixes to its branch, and print what write-series.pl
# needs to know of each.
list_fixes() {
	local fix before after=nvwal-$PG_MAJOR
	check_out "$after"
	for fix in "$1"/fixes/*"$PG_MAJOR"-*.patch; do
		apply_or_report "$scratch/tree" "$fix"
		before=$after after=$(record)
		echo "$PG_MAJOR $before $after $fix"
	done
}

# What was written must give the same source as the branch and the fixes did.
verify_series() {
	local step fixed
	check_out "stock-$PG_MAJOR"
	for step in "$scratch"/patches/[0-9]*.patch; do
		apply_step "$scratch/tree" "$step"
	done
	in_scratch diff --quiet "$(record)" "nvwal-$PG_MAJOR" ||
		die "the patches would not give branch nvwal-$PG_MAJOR, so nothing was written"
	fixed=$(list_fixes "$scratch/patches" | cut -d ' ' -f 1-3)
	[[ $fixed == "$(awk -v major="$PG_MAJOR" '$1 == major { print $1, $2, $3 }' "$scratch/fixes")" ]] ||
		die "the fixes for PostgreSQL $PG_MAJOR would change, so nothing was written"
}

[[ $1 != make || -d $repository/.git ]] || git init --quiet "$repository"
git_directory=$(git -C "$repository" rev-parse --absolute-git-dir)
if [[ $1 == make ]]; then
	for PG_MAJOR in "${majors[@]}"; do make_branch; done
else
	for PG_MAJOR in "${majors[@]}"; do list_fixes "$checkout/patches"; done >"$scratch/fixes"
	perl "$scripts/write-series.pl" "$repository" "$scratch/patches" "${majors[@]}" <"$scratch/fixes"
	for PG_MAJOR in "${majors[@]}"; do verify_series; done
	rm -rf "$checkout"/patches/[0-9]*
	cp -R "$scratch/patches" "$checkout"
	say "Wrote patches/ from $repository"
fi
