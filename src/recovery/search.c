/*-------------------------------------------------------------------------
 *
 * search.c
 *	  Find the last run's ring, and check whether it continues pg_wal.
 *
 * After a crash there is at most one such ring, and the marker names it.  If the marker is gone,
 * we search the ring directory.  A restore may use several rings, whatever its marker says.
 * Nothing here changes a file.
 *
 * A ring is "ours" if its header names this data directory as the owner.  If the directory is no
 * longer at the path in the header, our marker or a note must name the ring too.  It is "marked" if
 * its owner has a marker for it, and an "orphan" once it has been renamed to set it aside.  It is
 * "spent" if a note says that pg_wal needs nothing from it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/recovery.h"
#include "recovery/unused_rings.h"
#include "ring/contents.h"
#include "ring/filesystem.h"

/* Reject a ring unless it is this cluster's, and has this nonce. */
static void
check_identity(RingFile *ring, const ControlFileData *control, uint64 nonce)
{
	const RingHeader *header = &ring->header;

	if (ring->condition != RING_OK)
		return;
	if (header->system_identifier != control->system_identifier)
		ringfile_reject(ring, RING_FOREIGN,
						"It belongs to a cluster with system identifier " UINT64_FORMAT ".",
						header->system_identifier);
	else if (header->nonce != nonce)
		ringfile_reject(ring, RING_FOREIGN,
						"It holds ring " NONCE_FORMAT ", from another run of the server.",
						NONCE_ARG(header->nonce));
	else if (header->page_size != XLOG_BLCKSZ || header->segment_size != control->xlog_seg_size)
		ringfile_reject(ring, RING_FOREIGN,
						"Its WAL page size or segment size is not this cluster's.");
	else if (ring->start == InvalidXLogRecPtr || ring->end == InvalidXLogRecPtr ||
			 header->timeline == 0)
		ringfile_reject(ring, RING_DAMAGED, "Its range is zeroed.");
}

/* Is this a primary's ring from before its last checkpoint? */
static bool
predates_checkpoint(const RingFile *ring, const ClusterState *state)
{
	const ControlFileData *control = state->cluster->control;

	return !control_is_standby(control) &&
		   contents_is_old_copy(ring, state->marker_ring_start, control->checkPointCopy.redo,
								control->checkPoint);
}

/* Is this file an old copy of the ring, or has it lost its end in some other way? */
static bool
is_stale(const RingFile *ring, const ClusterState *state)
{
	return predates_checkpoint(ring, state) ||
		   ringfile_wal_end(ring) < marker_ring_end(ring->header.nonce);
}

/* Would recovery, with the ring applied, reach the end of the ring's WAL? */
static WalScanResult
scan_with(RingFile *ring, const Cluster *cluster)
{
	return walscan(cluster->control, ring->header.timeline, ring, ringfile_wal_end(ring),
				   cluster_scans_quickly(cluster));
}

/*
 * Lock an open ring, check its identity, and scan the WAL with the ring applied.  Returns zeros,
 * with no scan, if the ring is unusable or "is_stopped_or_restored" is set.
 */
static WalScanResult
try_ring(RingFile *ring, const ClusterState *state, uint64 nonce, bool is_stopped_or_restored)
{
	const Cluster *cluster = state->cluster;
	const bool may_have_crashed = !is_stopped_or_restored && !state->has_backup_label;
	WalScanResult scan = {0};
	const char *unsafe_shutdown;

	/* A lock on our own ring, or after a crash, may be that of a server which is just exiting. */
	contents_lock_and_read(ring, unused_rings_is_ours(ring) || may_have_crashed);
	check_identity(ring, cluster->control, nonce);
	if (ring->condition != RING_OK || is_stopped_or_restored)
		return scan;
	if ((unsafe_shutdown = marker_find_unsafe_shutdown(nonce)) != NULL)
	{
		ringfile_reject(ring, RING_DAMAGED, "%s", unsafe_shutdown);
		return scan;
	}

	/* No checksum covers a flat ring's end, so look for records past it, unless it is too old. */
	if (!control_is_standby(cluster->control) && !predates_checkpoint(ring, state) &&
		ringfile_wal_end(ring) >= cluster->control->checkPointCopy.redo)
		walscan_extend(cluster->control, ring, cluster_scans_quickly(cluster));
	scan = scan_with(ring, cluster);
	scan.reached_limit = scan.reached_limit && !is_stale(ring, state);
	return scan;
}

/*
 * Open the marker's ring in this directory.  It may be an orphan there, if another cluster has
 * taken over our old data directory.
 */
static void
open_in(RingFile *ring, const char *directory, const Marker *marker)
{
	const char *name = strrchr(marker->ring_path, '/');

	ringfile_open(ring, psprintf("%s%s", directory, name));
	if (ring->condition == RING_MISSING)
		ringfile_open(ring,
					  psprintf("%s%.*s" ORPHAN_SUFFIX, directory, (int) strcspn(name, "."), name));
}

static bool
is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool
is_same_ring_file(const RingFile *one, const RingFile *other)
{
	struct stat a;
	struct stat b;

	return fstat(one->fd, &a) == 0 && fstat(other->fd, &b) == 0 && is_same_file(&a, &b);
}

/*
 * Look where the marker says, and in the ring directory: the ring may have moved with the
 * setting, and a snapshot of a volume has its own copy while the marker names its source's.
 *
 * If there are two files, take the one that continues pg_wal, or the longer if both do.  If
 * neither does, report the ring directory's, unless access to the other was denied.
 */
static void
find_marked_ring(ClusterState *state, bool is_stopped_or_restored)
{
	const Marker *marker = &state->marker;
	RingFile *first = &state->ring; /* where the marker says, until the second replaces it */
	RingFile second = {.fd = -1, .condition = RING_MISSING}; /* in the ring directory */
	char directory[MAXPGPATH];
	WalScanResult second_scan;
	bool keep_first;

	path_parent(marker->ring_path, directory);
	open_in(first, directory, marker);
	if (first->condition == RING_MISSING)
		strlcpy(first->path, marker->ring_path, sizeof(first->path));
	state->scan = try_ring(first, state, marker->nonce, is_stopped_or_restored);

	/* If our ring is locked, it is still being written, so any copy would be incomplete. */
	if (cluster_directory_to_search(state->cluster) != NULL &&
		!(first->condition == RING_LOCKED && unused_rings_is_ours(first)))
		open_in(&second, state->cluster->ring_directory, marker);
	if (second.condition == RING_MISSING || is_same_ring_file(&second, first))
	{
		ringfile_close(&second);
		return;
	}

	second_scan = try_ring(&second, state, marker->nonce, is_stopped_or_restored);
	if (second_scan.reached_limit && state->scan.reached_limit && !contents_agree(&second, first))
		state->evidence.search = SEARCH_RINGS_DISAGREE;
	if (second_scan.reached_limit)
		keep_first = state->scan.reached_limit && first->end > second.end;
	else
		keep_first = state->scan.reached_limit || first->condition == RING_DENIED;
	if (keep_first)
	{
		ringfile_close(&second);
		return;
	}
	ringfile_close(first);
	*first = second;
	state->scan = second_scan;
}

/*
 * A RingTest: does this ring continue our WAL, and add something that pg_wal lacks?
 *
 * We do not ask who owns the ring, because a data directory that was moved or copied without its
 * marker is no longer its ring's owner.  But a standby passes over a ring whose owner still has a
 * marker for it, since that is another node of its cluster.
 */
static bool
continues_our_wal(RingFile *ring, const void *context)
{
	const ClusterState *state = context;
	const Cluster *cluster = state->cluster;
	const ControlFileData *control = cluster->control;

	if (ringfile_is_orphan(ring))
		return false;
	contents_lock_and_read(ring, false);
	check_identity(ring, control, ring->header.nonce);
	return ring->condition == RING_OK && !contents_is_empty(ring) && !is_stale(ring, state) &&
		   ring->end > control->checkPoint && ring->header.timeline >= control_timeline(control) &&
		   !(control_is_standby(control) && unused_rings_is_marked(ring)) &&
		   scan_with(ring, cluster).reached_limit &&
		   !walscan(control, ring->header.timeline, NULL, ring->end, cluster_scans_quickly(cluster))
				.reached_limit;
}

/*
 * Does another data directory have a marker for this ring?  If so, ours is a copy of that one.  A
 * snapshot of a volume keeps its inodes, so marker_is_original() cannot detect such a copy.
 */
static bool
is_marked_by_other_directory(const RingFile *ring)
{
	struct stat owner;
	struct stat self;

	return ring->has_header && unused_rings_is_marked(ring) &&
		   stat(ring->header.owner.path, &owner) == 0 && stat(".", &self) == 0 &&
		   !is_same_file(&owner, &self);
}

/*
 * Find and lock the ring, and set state->ring and state->scan.  The scan is skipped if the cluster
 * was stopped cleanly, reset or restored from a backup, since its WAL then needs no ring.
 */
void
search_ring(ClusterState *state, bool is_stopped_or_restored)
{
	const Cluster *cluster = state->cluster;
	const bool has_marker = state->marker_condition == MARKER_OK;
	RingFile *ring = &state->ring;
	uint64 system = cluster->control->system_identifier;

	if (has_marker && cluster->ring_file == NULL)
		find_marked_ring(state, is_stopped_or_restored);
	else
	{
		if (cluster->ring_file != NULL)
			ringfile_open(ring, cluster->ring_file);
		else if (!unused_rings_find_own(ring, cluster_directory_to_search(cluster), system, 0) &&
				 !is_stopped_or_restored && !state->has_repair_note && !state->has_discard_note)
			unused_rings_find(ring, cluster_directory_to_search(cluster), system, continues_our_wal,
							  state);
		state->scan = try_ring(ring, state, has_marker ? state->marker.nonce : ring->header.nonce,
							   is_stopped_or_restored);
	}

	state->own = unused_rings_is_ours(ring) &&
				 (!has_marker || ring->header.nonce == state->marker.nonce);
	state->is_copy = !state->marker_is_original || is_marked_by_other_directory(ring);
	if (ring->condition != RING_OK || is_stopped_or_restored || state->scan.reached_limit)
		return;
	state->predates_checkpoint = predates_checkpoint(ring, state);
	state->wal_ends_before_ring = !is_stale(ring, state) &&
								  !walscan(cluster->control, ring->header.timeline, NULL,
										   ring->start, cluster_scans_quickly(cluster))
									   .reached_limit;
}

/* Mark the search as incomplete if this ring may be intact, but could not be read. */
static void
flag_if_unreadable(ClusterState *state, const RingFile *ring)
{
	if (ring->condition != RING_DENIED && ring->condition != RING_NEWER &&
		ring->condition != RING_UNREADABLE)
		return;
	state->evidence.search = SEARCH_INCOMPLETE;
	state->unreadable_ring = pstrdup(ring->path);
}

/* Say that the restore passes over a ring which may hold commits. */
static void
warn_of_unusable_ring(const RingFile *ring, const char *problem)
{
	ereport(WARNING, errmsg("this restore does not use ring file \"%s\"", ring->path),
			errdetail("%s  The restore will lack any commits that are only in that ring.", problem),
			errhint(
				"If you have an intact copy of the ring, or more of the old pg_wal, restore again with that."));
}

/*
 * If the ring continues the WAL of this restore, move it to state->continuing.  Always returns
 * false, so that the search goes on.
 */
static bool
collect_if_continuing(RingFile *ring, const void *context)
{
	ClusterState *state = unconstify(void *, context);
	const ControlFileData *control = state->cluster->control;
	XLogRecPtr from;

	if (ringfile_is_orphan(ring) && !ringfile_is_kept_for_restore(ring) &&
		state->cluster->ring_file == NULL)
		return false;
	contents_lock_and_read(ring, false);
	if (state->cluster->ring_file == NULL)
		flag_if_unreadable(state, ring);
	check_identity(ring, control, ring->header.nonce);
	if (ring->condition == RING_DAMAGED && !contents_is_empty(ring))
		warn_of_unusable_ring(ring, ring->problem);
	if (ring->condition != RING_OK || contents_is_empty(ring) || ring->end <= control->checkPoint ||
		ring->header.timeline < control->checkPointCopy.ThisTimeLineID)
		return false;
	if ((from = walscan_join(control, ring)) == InvalidXLogRecPtr)
	{
		if (state->cluster->ring_file != NULL)
			return false;
		warn_of_unusable_ring(ring, "Its WAL is damaged, or does not continue pg_wal.");
		return false;
	}
	if (ring->is_unpatched && state->cluster->ring_file == NULL &&
		!walscan_has_segment_before(control, ring))
	{
		ereport(WARNING, errmsg("this restore does not use ring file \"%s\"", ring->path),
				errdetail(
					"pg_wal lacks the segment in which it begins, so nothing shows whether it was discarded."),
				errhint(
					"To get its commits, restore again with that segment in pg_wal, or run \"pg_nvwal drain --ring FILE\" before the start."));
		return false;
	}

	for (int i = 0; i < state->continuing_count; i++)
		if (!contents_agree(ring, &state->continuing[i].ring))
			state->evidence.search = SEARCH_RINGS_DISAGREE;
	state->continuing = repalloc(state->continuing,
								 (state->continuing_count + 1) * sizeof(ContinuingRing));
	state->continuing[state->continuing_count++] = (ContinuingRing){*ring, from};
	ring->fd = -1;
	ring->pieces = NULL;
	return false;
}

/* Mark the search as incomplete if the ring directory may hold a ring that we cannot see. */
static void
flag_unlistable_directory(ClusterState *state, int list_errno)
{
	const Cluster *cluster = state->cluster;

	/* If a start would create the missing directory, its device is mounted and has no ring. */
	if (list_errno == ENOENT &&
		place_ancestor_to_create_in(cluster->ring_directory, ".", cluster->medium) != NULL)
		return;
	errno = list_errno;
	state->directory_problem = cluster->ring_directory_hangs ? "Its device does not answer." :
															   psprintf("Listing it failed: %m.");
	state->evidence.search = SEARCH_INCOMPLETE;
}

/* Mark the search as incomplete if the ring directory's filesystem is not mounted. */
static void
flag_unmounted_directory(ClusterState *state)
{
	const char *mount_point = filesystem_missing_mount(state->cluster->ring_directory);

	if (mount_point == NULL)
		return;
	state->directory_problem = psprintf("Nothing is mounted at \"%s\", though /etc/fstab lists it.",
										mount_point);
	state->evidence.search = SEARCH_INCOMPLETE;
}

/*
 * Check that the ring directory, and each ring of this cluster in it, can be read.  A ring's header
 * may be unreadable, so go by the system identifier in its file name.
 */
static void
check_all_readable(ClusterState *state)
{
	const Cluster *cluster = state->cluster;
	RingEntry *entries = NULL;
	int count = 0;

	flag_if_unreadable(state, &state->ring);
	if (cluster->ring_directory_hangs)
		flag_unlistable_directory(state, ETIMEDOUT);
	else if (cluster->ring_directory != NULL &&
			 (entries = ringfile_list(cluster->ring_directory, &count)) == NULL)
		flag_unlistable_directory(state, errno);
	if (cluster_directory_to_search(cluster) != NULL)
		flag_unmounted_directory(state);
	for (int i = 0; entries != NULL && i < count; i++)
		if (!entries[i].orphan && !note_is_spent(entries[i].nonce) &&
			strtou64(strrchr(entries[i].path, '/') + 1, NULL, 10) ==
				cluster->control->system_identifier)
		{
			RingFile ring;

			ringfile_open(&ring, entries[i].path);
			flag_if_unreadable(state, &ring);
			if (ring.condition == RING_DAMAGED && !contents_is_half_made(&ring))
				warn_of_unusable_ring(&ring, ring.problem);
			ringfile_close(&ring);
		}
}

/*
 * A ring may hold WAL that was never archived.  For a restore to the end of the WAL, find the rings
 * that continue pg_wal, except those that were discarded.
 */
void
search_continuing_rings(ClusterState *state)
{
	const Cluster *cluster = state->cluster;
	RingFile none;

	state->continuing = palloc(sizeof(ContinuingRing));
	if (state->ring.condition == RING_OK)
		(void) collect_if_continuing(&state->ring, state);
	if (cluster->ring_file != NULL)
		return;
	(void) unused_rings_find(&none, cluster_directory_to_search(cluster),
							 cluster->control->system_identifier, collect_if_continuing, state);
	check_all_readable(state);
}
