# shellcheck shell=bash
# shellcheck disable=SC2154 # lib.sh sets PG_MAJOR
# Apply the core hook.  Never with fuzz: a hunk in the wrong place can lose WAL.

# run_patch TREE OPTION...
run_patch() {
	patch --strip 1 --fuzz 0 --force --no-backup-if-mismatch --directory "$@"
}

# check_patch TREE PATCH: change nothing, and die with each place that does not fit.
check_patch() {
	local report
	report=$(LC_ALL=C run_patch "$1" --dry-run <"$2" 2>&1) && return
	awk '
		FNR == NR && /^\+\+\+ / { file = substr($2, 3); hunk = 0 }
		FNR == NR && /^@@ / { sub(/^@@[^@]*@@ */, ""); sub(/\(.*/, "()"); scope[file, ++hunk] = $0 }
		FNR == NR { next }
		/^checking file / { file = $3; next }
		/^Hunk #[0-9]+ FAILED/ {
			near = scope[file, substr($2, 2)]
			printf "%s:%d: hunk %s does not fit%s\n", file, $5, $2, near == "" ? "" : ", near " near
			next
		}
		/^\|--- / { print substr($2, 3) ": there is no such file" }
		/^patch: |already exists/ { print }
	' "$2" - <<<"$report" >&2
	die "the patch for PostgreSQL $PG_MAJOR does not apply to version $(version_of_tree "$1")" \
		"Use the unpatched release that scripts/releases.txt names, or port the patch as CONTRIBUTING.md describes."
}
