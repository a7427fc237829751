#!/bin/bash
# Count the instructions of a commit on the patched server without nvwal, and
# on an unpatched one.  Run by "make bench-instructions", in a stage.
#
# Two runs of different length are subtracted, to leave out start-up.

source "$(dirname "$0")/../scripts/lib.sh"

require_stage bench-instructions
unpatched=$1
data=$work/data

# instructions POSTGRES COMMITS
instructions() {
	rm -rf "$data"
	"${as_server_user[@]}" cp -a "$data.new" "$data"
	printf '%s\n' 'CREATE TABLE t (id int)' \
		"DO 'BEGIN FOR i IN 1..$2 LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END'" |
		"${as_server_user[@]}" valgrind --tool=callgrind --callgrind-out-file=/dev/null \
			"$1" --single -F -D "$data" -c exit_on_error=on postgres 2>&1 |
		sed -n 's/.*Collected : //p'
}

per_commit() {
	local short long
	short=$(instructions "$1" 1000)
	long=$(instructions "$1" 11000)
	echo $((long - short))
}

new_cluster "$data.new"
ours=$(per_commit "$(pg_config --bindir)/postgres")
stock=$(per_commit "$unpatched/bin/postgres")
awk -v ours="$ours" -v stock="$stock" 'BEGIN {
	printf "Instructions per commit: %.0f patched, %.0f unpatched; ratio %.4f\n", ours / 1e4, stock / 1e4, ours / stock
}'
