#!/bin/bash
# Take the recipe for CloudNativePG through a cluster's life.  No operator runs: each pod is a
# container that is set up as the operator's are, and instance.sh stands in for its instance
# manager.  The settings and the "kubectl exec" commands come from docs/containers.md.
#
# A check does not stop at a failing command, so the functions here join theirs with "&&".

source "$(dirname "$0")/podman.sh"

image=nvwal-cloudnativepg

# The notes of the rows that the cluster must have, 100 of each, in the order of their commits.
notes=()

clean_up() {
	local status=$? volume
	((status == 0)) || tail -n 25 /dev/null "$top"/cluster/*.log >&2
	remove_containers
	for volume in "$top"/volumes/*/; do
		! mountpoint --quiet "$volume" || umount "$volume"
	done
	rm -rf --one-file-system "$top"
}

# settings_under HEADING: that part of the manifest, as lines of postgresql.conf.
settings_under() {
	from_manual "$1" yaml | awk '
		/^(  )?(  )?[a-z]/ { key = $1; next }
		key == "shared_preload_libraries:" { print "shared_preload_libraries = " $2 }
		key == "parameters:" { sub(/:/, " ="); gsub(/"/, "\047"); print }'
}

# kubectl exec POD -c postgres -- COMMAND...
kubectl() {
	podman exec "$2" "${@:6}"
}

# run_from_manual HEADING
run_from_manual() {
	local command
	command=$(from_manual "$1" sh | grep 'kubectl exec') && eval "$command"
}

# Volumes

mount_volume() {
	mkdir -p "volumes/$1" && mount -o loop "volumes/$1.img" "volumes/$1"
}

new_volume() {
	truncate --size 2G "volumes/$1.img" && mkfs.ext4 -q -E lazy_journal_init,nodiscard "volumes/$1.img" &&
		mount_volume "$1"
}

delete_volume() {
	{ ! mountpoint --quiet "volumes/$1" || umount "volumes/$1"; } && rm -rf "volumes/$1" "volumes/$1.img"
}

# take_snapshot POD: of its data volume, block by block.
take_snapshot() {
	local status=0
	copied_rings=$(ls "volumes/$1/nvwal") && fsfreeze --freeze "volumes/$1" || return
	cp --sparse=always "volumes/$1.img" snapshot.img || status=$?
	fsfreeze --unfreeze "volumes/$1" && return "$status"
}

# Pods

# A new container in the pod, on the pod's volumes.  Its first process only reaps the others.
new_container() {
	podman run "${limits[@]}" --detach --name "$1" --network none --user 26:26 --passwd=false \
		--read-only --read-only-tmpfs=false --cap-drop all --security-opt no-new-privileges \
		--volume "$top/volumes/$1:/var/lib/postgresql/data" --tmpfs /dev/shm \
		--volume "$top/volumes/$1-scratch:/controller" --volume "$top/volumes/$1-scratch:/run" \
		--volume "$top/cluster:/cluster" --volume "$top/test:/test:ro" \
		--env PGDATA=/var/lib/postgresql/data/pgdata --env PGHOST=/controller/run --env "POD=$1" \
		"$image" bash -c 'sleep infinity & wait'
}

# kill_containers POD...
kill_containers() {
	podman rm --force --ignore --time 0 "$@"
}

# A pod keeps its data volume, and gets an empty scratch volume.  With scratch=filesystem that is
# a new filesystem, and otherwise a directory, like an emptyDir.  Kubernetes gives both to the
# pod's group.
new_pod() {
	kill_containers "$1" && delete_volume "$1-scratch" &&
		{ [[ -d volumes/$1 ]] || new_volume "$1"; } &&
		if [[ $scratch == filesystem ]]; then new_volume "$1-scratch"; else mkdir "volumes/$1-scratch"; fi &&
		chgrp -R 26 "volumes/$1" "volumes/$1-scratch" && chmod -R g+rwX "volumes/$1" "volumes/$1-scratch" &&
		find "volumes/$1" "volumes/$1-scratch" -type d -exec chmod g+s {} + &&
		new_container "$1"
}

delete_instance() {
	kill_containers "$1" && delete_volume "$1" && delete_volume "$1-scratch"
}

# instance POD STEP [ARGUMENT...]
instance() {
	podman exec "$1" /test/instance.sh "${@:2}"
}

# in_new_pod POD STEP [ARGUMENT...]
in_new_pod() {
	new_pod "$1" && instance "$@"
}

# sql POD STATEMENT
sql() {
	podman exec "$1" psql -XAtq --command "$2"
}

# Rows

# commit_drained POD NOTE
commit_drained() {
	sql "$1" "DO \$\$ BEGIN FOR i IN 1..100 LOOP INSERT INTO t (note) VALUES ('$2'); COMMIT; END LOOP; END \$\$" &&
		sql "$1" 'SELECT nvwal_drain()' && notes+=("$2")
}

# commit_in_ring POD NOTE: the caller adds the note to "notes" if those rows must survive.
commit_in_ring() {
	ring_is_active "$1" && podman exec "$1" timeout 120 /test/commit-in-ring.sh "$2"
}

ring_is_active() {
	eventually prints 't|block|f' sql "$1" 'SELECT active, medium, core_hook FROM nvwal_status'
}

# has_rows POD...: each has just the rows of "notes", all of them have the same, and every table
# and index is sound.
has_rows() {
	local pod all="SELECT md5(string_agg(t::text, ',' ORDER BY id)) FROM t"
	for pod in "$@"; do
		eventually prints "$(printf '%s|100\n' "${notes[@]}")" \
			sql "$pod" 'SELECT note, count(*) FROM t GROUP BY note ORDER BY min(id)' &&
			{ [[ $pod == "$1" ]] || prints "$(sql "$1" "$all")" sql "$pod" "$all"; } &&
			podman exec "$pod" pg_amcheck --heapallindexed postgres || return
	done
}

# replicates PRIMARY REPLICA NOTE: new commits reach the replica, and both are sound.
replicates() {
	ring_is_active "$1" && commit_drained "$1" "$3" && has_rows "$1" "$2"
}

# has_one_ring POD: on its data volume.
has_one_ring() {
	local files=("volumes/$1/nvwal"/*)
	ls -l "volumes/$1/nvwal" && ((${#files[@]} == 1))
}

# clone POD HOW...: from snapshot.img.  The operator prepares the volume in a pod of its own.
clone() {
	cp --sparse=always snapshot.img "volumes/$1.img" && mount_volume "$1" &&
		in_new_pod "$1" restore_snapshot "${@:2}" && in_new_pod "$1" start
}

# lacks_copied_ring POD
lacks_copied_ring() {
	eventually has_one_ring "$1" && [[ $copied_rings && $(ls "volumes/$1/nvwal") != "${copied_rings%.ring}"* ]]
}

# back_up_primary POD NOTE: make snapshot.img and cluster/label, while rows with that note are
# only in the ring.  The backup's session must last until the snapshot has been taken.
back_up_primary() {
	local wal_writer="SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
	rm -f cluster/label
	coproc backup { podman exec --interactive "$1" psql -XAtq 2>&1; }
	echo "SELECT pg_backup_start('snapshot', true);" >&"${backup[1]}"
	read -r -t 120 -u "${backup[0]}"
	check "some commits are only in the ring" commit_in_ring "$1" "$2"
	check "a snapshot is taken of the running primary" take_snapshot "$1"
	podman exec "$1" bash -c "kill -CONT $(sql "$1" "$wal_writer")"
	printf '%s\n' 'SELECT labelfile FROM pg_backup_stop() \g /cluster/label' '\q' >&"${backup[1]}"
	check "the backup ends" eventually grep 'START TIMELINE' cluster/label
	wait
}

trap clean_up EXIT
build_on cloudnativepg "$image"
check "the image has its base's user and settings" same_settings cloudnativepg "$image"

mkdir volumes
install -d -o 26 -g 26 cluster cluster/archive
install -D -m 755 -t test "$here/instance.sh" "$here/commit-in-ring.sh"

say "With the ring on the data volume"
scratch=directory
settings_under 'The manifest' >cluster/manifest.conf
post_init=$(from_manual 'The manifest' yaml | sed -n '/postInitSQL:/,$s/^ *- \(.*\)/\1;/p')

check "a job makes the cluster on an empty volume" in_new_pod db-1 initdb "$post_init"
check "the primary starts in a new pod" in_new_pod db-1 start
check "as UID 26" prints 26 podman exec db-1 id -u
check "with a read-only root" refuses 'Read-only file system' podman exec db-1 touch /tmp/file
check "and the operator's settings" prints 'off|logical' \
	sql db-1 "SELECT current_setting('restart_after_crash'), current_setting('wal_level')"
check "the manual's query finds the ring active" eventually prints t run_from_manual 'The manifest'
sql db-1 'CREATE EXTENSION amcheck; CREATE TABLE t (id serial PRIMARY KEY, note text); CREATE INDEX ON t (note)'
check "a job makes a replica" in_new_pod db-2 join db-1
check "which starts in a new pod" in_new_pod db-2 start
check "and follows the primary" replicates db-1 db-2 'after the join'

check "some commits are only in the ring" commit_in_ring db-1 'before a crash'
notes+=('before a crash')
check "a backend crashes" refuses 'connection' sql db-1 "COPY (SELECT) TO PROGRAM 'kill -KILL \$PPID'"
check "and the server exits" eventually grep 'shutting down because.*restart_after_crash' cluster/db-1.log
kill_containers db-1 >/dev/null
new_container db-1 >/dev/null
check "it starts in a new container" instance db-1 start
check "and both instances have every commit" has_rows db-1 db-2

check "some commits are only in the ring" commit_in_ring db-1 'before every pod is lost'
notes+=('before every pod is lost')
check "every pod is lost" kill_containers db-1 db-2
check "the primary starts in a new pod" in_new_pod db-1 start
check "and so does the replica" in_new_pod db-2 start
check "with every commit" has_rows db-1 db-2

check "some commits are only in the ring" commit_in_ring db-1 'lost in a failover'
check "the primary's pod is lost" kill_containers db-1
check "the replica is promoted" instance db-2 promote
check "the former primary is rewound" in_new_pod db-1 rewind db-2
check "and starts as a replica" instance db-1 start
check "without the commits that the new primary lacks" replicates db-2 db-1 'after the failover'
check "and without its old ring" has_one_ring db-1

back_up_primary db-2 'before the snapshot'
notes+=('before the snapshot')
check "a new cluster starts from the snapshot alone" clone alone alone
check "with every commit" has_rows alone
check "and no copy of its source's ring" lacks_copied_ring alone
check "but one of its own" ring_is_active alone
delete_instance alone >/dev/null

check "a new cluster starts from the snapshot and the archive" clone restored archive /cluster/label
check "with every commit" has_rows restored
check "and no copy of its source's ring" lacks_copied_ring restored
check "but one of its own" ring_is_active restored
delete_instance restored >/dev/null

check "a new replica starts from the snapshot" clone db-3 replica db-2
check "and follows the primary" replicates db-2 db-3 'after the snapshot'
check "and has no copy of the primary's ring" lacks_copied_ring db-3
delete_instance db-3 >/dev/null

check "a snapshot is taken of a replica, as the operator prefers" take_snapshot db-1
check "a new replica starts from that" clone db-4 replica db-2
check "and follows the primary" replicates db-2 db-4 'after the second snapshot'
check "and has no copy of the other's ring" lacks_copied_ring db-4
delete_instance db-4 >/dev/null

say "With the ring on the scratch volume"
scratch=filesystem
settings_under "A ring on the node's NVMe" >>cluster/manifest.conf

check "a rolling update stops the replica" podman exec db-1 pg_ctl stop
check "and starts it in a new pod" in_new_pod db-1 start
check "and stops the primary" podman exec db-2 pg_ctl stop
check "and starts that in a new pod" in_new_pod db-2 start
check "with every commit" replicates db-2 db-1 'after the update'
check "the ring has moved" prints t sql db-2 "SELECT ring_file LIKE '/controller/%' FROM nvwal_status"
check "and left nothing on the data volume" prints '' echo volumes/db-[12]/nvwal/*

check "some commits are only in the ring" commit_in_ring db-2 'before the container is killed'
notes+=('before the container is killed')
kill_containers db-2 >/dev/null
new_container db-2 >/dev/null
check "a new container starts in the same pod" instance db-2 start
check "with every commit" has_rows db-2 db-1

back_up_primary db-2 'not in the snapshot'
check "a new cluster starts from the snapshot alone" clone alone alone
check "without the commits that were only in the ring" has_rows alone
delete_instance alone >/dev/null
scratch=directory
check "but not on an emptyDir" refuses 'ring file .* is missing' clone alone alone
delete_instance alone >/dev/null

notes+=('not in the snapshot')
check "one that has the archive starts even there" clone restored archive /cluster/label
check "with every commit" has_rows restored
delete_instance restored >/dev/null

scratch=filesystem
check "a new replica starts from the snapshot" clone db-3 replica db-2
check "and gets every commit from the primary" has_rows db-2 db-3 db-1
delete_instance db-3 >/dev/null

check "some commits are only in the ring" commit_in_ring db-2 'lost with the pod and the role'
check "the primary's pod is lost" kill_containers db-2
check "the replica is promoted" instance db-1 promote
check "the former primary is rewound without its ring" in_new_pod db-2 rewind db-1
check "and starts as a replica" instance db-2 start
check "with the new primary's rows" replicates db-1 db-2 'after the second failover'

check "some commits are only in the ring" commit_in_ring db-1 'lost with every pod'
check "every pod is lost" kill_containers db-1 db-2
check "on a new filesystem, the primary starts by itself" in_new_pod db-1 start
check "and warns of the loss" grep 'WARNING: *discarded ring' cluster/db-1.log
check "the replica starts" in_new_pod db-2 start
check "only the ring's commits are lost" replicates db-1 db-2 'after the discard'

check "some commits are only in the ring" commit_in_ring db-1 'lost with every pod again'
check "every pod is lost" kill_containers db-1 db-2
scratch=directory
check "on an emptyDir, the primary is refused" refuses 'ring file .* is missing' in_new_pod db-1 start
check "but the replica starts" in_new_pod db-2 start
check "the manual's command gives the ring up" run_from_manual 'After every pod is lost'
cp output discard.out
check "and says what the manual does" grep 'no standby, archive or subscriber has those commits' discard.out
check "the primary then starts" instance db-1 start
check "only the ring's commits are lost" replicates db-1 db-2 'after the second discard'

check "some commits are only in the ring" commit_in_ring db-1 'lost with an emptyDir'
check "the primary's pod is lost" kill_containers db-1
check "the replica is promoted" instance db-2 promote
check "on an emptyDir, the rewind is refused" refuses 'ring file .* is missing' in_new_pod db-1 rewind db-2
check "the manual's command gives the ring up" run_from_manual 'After every pod is lost'
check "the next rewind succeeds" instance db-1 rewind db-2
check "and the former primary starts as a replica" instance db-1 start
check "with the new primary's rows" replicates db-2 db-1 'after the third failover'
