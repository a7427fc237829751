/*-------------------------------------------------------------------------
 *
 * binding.c
 *	  Settle what a stopped cluster owes to a ring.
 *
 * binding_examine() gathers the evidence and changes nothing.  binding_settle()
 * acts on it, in an order that leaves a cluster that starts after any crash.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/binding.h"
#include "common/discard.h"
#include "common/fileops.h"
#include "common/restore.h"

/* Without a marker to go by, look for a ring of ours that may hold WAL. */
static void
find_own_ring(RingFile *ring, const Cluster *cluster, uint64 except_nonce)
{
	int count = 0;
	RingEntry *entries = cluster->ring_directory ? ringfile_list(cluster->ring_directory, &count) : NULL;
	bool found = false;

	for (int i = 0; i < count && !found; i++)
	{
		if (entries[i].orphan || entries[i].nonce == except_nonce)
			continue;
		ringfile_open(ring, entries[i].path);
		if (ringfile_is_owned_by(ring, ".") &&
			ring->header.system_identifier == cluster->control->system_identifier)
		{
			ringfile_lock(ring, true);
			found = ring->condition != RING_LOCKED && !ringfile_is_empty(ring);
		}
		if (!found)
			ringfile_close(ring);
	}
	if (!found)
		*ring = (RingFile){.fd = -1, .condition = RING_MISSING};
	if (entries != NULL)
		pfree(entries);
}

/* Open the marker's ring, which may have moved along with the setting. */
static void
open_marked_ring(RingFile *ring, const Cluster *cluster, const Marker *marker)
{
	char moved[MAXPGPATH];

	ringfile_open(ring, marker->ring_path);
	if (ring->condition == RING_MISSING && cluster->ring_directory != NULL)
	{
		snprintf(moved, sizeof(moved), "%s%s", cluster->ring_directory, strrchr(marker->ring_path, '/'));
		ringfile_open(ring, moved);
		if (ring->condition == RING_MISSING)
			strlcpy(ring->path, marker->ring_path, sizeof(ring->path));
	}
}

static void
check_identity(RingFile *ring, const ControlFileData *control, uint64 nonce)
{
	const RingHeader *header = &ring->header;

	if (ring->condition != RING_OK)
		return;
	if (header->system_identifier != control->system_identifier)
		ringfile_reject(ring, RING_FOREIGN, "It belongs to a cluster with system identifier " UINT64_FORMAT ".",
						header->system_identifier);
	else if (header->nonce != nonce)
		ringfile_reject(ring, RING_FOREIGN, "It holds ring " NONCE_FORMAT ", from another run of the server.",
						NONCE_ARG(header->nonce));
	else if (header->page_size != XLOG_BLCKSZ || header->segment_size != control->xlog_seg_size)
		ringfile_reject(ring, RING_FOREIGN, "Its WAL page size or segment size is not this cluster's.");
	else if (ring->start == InvalidXLogRecPtr || ring->end == InvalidXLogRecPtr || header->timeline == 0)
		ringfile_reject(ring, RING_DAMAGED, "Its range is zeroed.");
}

/* Would recovery, with the ring applied, reach all that the ring vouches for? */
static bool
fits_wal(Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;
	RingFile *ring = &binding->ring;

	/* On a primary, start passes a checkpoint before pg_control learns of it. */
	binding->is_stale = control->state != DB_IN_ARCHIVE_RECOVERY && ring->start <= control->checkPoint;
	if (binding->is_stale)
		return false;
	binding->scan = walscan(control, ring->header.timeline, ring, Max(ring->start, ring->end));
	return binding->scan.reached_limit;
}

/* Gather the evidence and decide.  The caller closes binding->ring. */
void
binding_examine(Binding *binding, const Cluster *cluster)
{
	const ControlFileData *control = cluster->control;
	Evidence *evidence = &binding->evidence;
	RingFile *ring = &binding->ring;

	memset(binding, 0, sizeof(*binding));
	binding->cluster = cluster;
	evidence->marker = marker_read(&binding->marker);
	if (cluster->ring_file != NULL)
		ringfile_open(ring, cluster->ring_file);
	else if (evidence->marker == MARKER_OK)
		open_marked_ring(ring, cluster, &binding->marker);
	else
		find_own_ring(ring, cluster, 0);

	evidence->restored = path_exists(BACKUP_LABEL_FILE) ||
						 control->state == DB_SHUTDOWNED || control->state == DB_SHUTDOWNED_IN_RECOVERY;
	if (evidence->marker == MARKER_OK)
		binding->nonce = binding->marker.nonce;
	else if (ring->has_header)
		binding->nonce = ring->header.nonce;
	evidence->own = ringfile_is_owned_by(ring, ".") && ring->header.nonce == binding->nonce;
	ringfile_lock(ring, evidence->own || !evidence->restored);
	check_identity(ring, control, binding->nonce);

	/* An operator who names a ring of this very directory replaces the marker. */
	if (cluster->ring_file != NULL && evidence->own && evidence->marker != MARKER_NEWER)
		evidence->marker = MARKER_OK;

	evidence->discard_requested = cluster->discard_any ||
								  (binding->nonce != 0 && binding->nonce == cluster->discard_nonce);
	evidence->is_volatile = binding->marker.medium == MEDIUM_VOLATILE && cluster->ring_file == NULL;
	if (evidence->marker == MARKER_OK && ring->condition == RING_OK &&
		!evidence->restored && !evidence->discard_requested)
		evidence->fits_wal = fits_wal(binding);
	evidence->ring = ring->condition;
	binding->action = decide(evidence);
}

static void
set_aside(RingFile *ring)
{
	ringfile_orphan(ring);
	ereport(LOG, errmsg("nvwal set the ring aside as \"%s\"", ring->path));
}

/*
 * Remove the marker.  If it came from a backup, the history that the backup
 * replaced may have left another ring, which would stop a later start.
 */
static void
unbind(const Binding *binding)
{
	RingFile other;

	for (find_own_ring(&other, binding->cluster, binding->nonce); other.fd >= 0;
		 find_own_ring(&other, binding->cluster, binding->nonce))
	{
		set_aside(&other);
		ringfile_close(&other);
	}
	marker_remove();
}

static void
apply(Binding *binding)
{
	RingFile *ring = &binding->ring;
	XLogRecPtr start = ring->start;

	restore_ring(ring, binding->cluster->archiving);

	/* Redo comes next, and new WAL may reuse the ring's last positions. */
	if (binding->action == ACTION_APPLY)
		ringfile_empty(ring);
	unbind(binding);
	if (binding->action == ACTION_APPLY)
		ringfile_remove(ring);

	ring->start = Min(start, ring->end);
	ereport(LOG,
			errmsg("nvwal restored " UINT64_FORMAT " bytes of WAL, from %X/%X to %X/%X, out of ring file \"%s\"",
				   ring->end - ring->start, LSN_FORMAT_ARGS(ring->start), LSN_FORMAT_ARGS(ring->end), ring->path),
			binding->action == ACTION_APPLY ? 0 :
											  errdetail("The file stays, because it belongs to data directory \"%s\".", ring->header.owner.path));
}

/* Cut the tie to the ring.  Only a ring that is ours and unused is touched. */
static void
let_go(Binding *binding)
{
	RingFile *ring = &binding->ring;

	/* The ring first: without its marker it would stop the next start. */
	if (binding->evidence.own && ring->condition != RING_LOCKED)
		set_aside(ring);
	unbind(binding);
}

static TimeLineID
latest_timeline(const ControlFileData *control)
{
	return Max(control->checkPointCopy.ThisTimeLineID, control->minRecoveryPointTLI);
}

static void
warn_of_discard(const Binding *binding, XLogRecPtr end_of_wal, const char *slots)
{
	if (binding->evidence.is_volatile && binding->ring.condition == RING_MISSING)
		ereport(WARNING,
				errmsg("volatile ring file \"%s\" is gone, and any commits after %X/%X with it",
					   binding->ring.path, LSN_FORMAT_ARGS(end_of_wal)),
				marker_from_this_boot(&binding->marker) ?
					errdetail("The machine has not rebooted: the file was deleted, or its tmpfs was replaced.") :
					errdetail("The machine has rebooted."));
	else if (binding->cluster->control->state == DB_IN_ARCHIVE_RECOVERY)
		ereport(WARNING,
				errmsg("discarded ring " NONCE_FORMAT ", and any WAL after %X/%X with it",
					   NONCE_ARG(binding->nonce), LSN_FORMAT_ARGS(end_of_wal)),
				errdetail("This standby is not consistent until it has replayed up to %X/%X again.",
						  LSN_FORMAT_ARGS(binding->cluster->control->minRecoveryPoint)),
				errhint("Keep it in standby mode until it has caught up with its primary."));
	else
		ereport(WARNING,
				errmsg("discarded ring " NONCE_FORMAT ", and any commits after %X/%X with it",
					   NONCE_ARG(binding->nonce), LSN_FORMAT_ARGS(end_of_wal)),
				errdetail("Every standby and subscriber that has received WAL past that point must be rebuilt, and so must this cluster's own subscriptions.%s%s%s",
						  slots[0] ? "  Check the users of these slots: " : "", slots, slots[0] ? "." : ""),
				errhint("Promoting a standby that is past that point loses less than going on with this server."));
}

static void
discard(Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;
	TimeLineID timeline = latest_timeline(control);
	char *slots;

	if (binding->evidence.marker == MARKER_OK)
		timeline = Max(timeline, binding->marker.timeline);
	binding->scan = walscan(control, timeline, NULL, WALSCAN_NO_LIMIT);
	if (control->state != DB_IN_ARCHIVE_RECOVERY && binding->scan.last_record_end <= control->checkPoint)
		ereport(FATAL, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("cannot discard the ring, because pg_wal lacks the last checkpoint, at %X/%X",
					   LSN_FORMAT_ARGS(control->checkPoint)),
				errhint("Make sure that pg_wal is mounted and complete.  If it is lost too, restore a backup."));

	/* A volatile ring is shown to nobody, and a standby gets the same WAL again. */
	slots = discard_beyond(binding->scan.resume_at,
						   !binding->evidence.is_volatile && control->state != DB_IN_ARCHIVE_RECOVERY);
	let_go(binding);
	warn_of_discard(binding, binding->scan.resume_at, slots);
	pfree(slots);
}

/* Carry out binding->action. */
void
binding_settle(Binding *binding)
{
	/* A backup's pg_control does not say where its recovery will begin. */
	if (binding->action == ACTION_DISCARD && path_exists(BACKUP_LABEL_FILE))
		binding->action = ACTION_SET_ASIDE;

	switch (binding->action)
	{
		case ACTION_START:
			break;
		case ACTION_APPLY:
		case ACTION_APPLY_BORROWED:
			apply(binding);
			break;
		case ACTION_SET_ASIDE:
			let_go(binding);
			ereport(WARNING,
					errmsg("nvwal did not apply ring " NONCE_FORMAT ", because the data directory was restored or reset",
						   NONCE_ARG(binding->nonce)),
					path_exists(BACKUP_LABEL_FILE) ?
						errdetail("It has a backup_label file.") :
						errdetail("Its control file records a clean stop."));
			break;
		case ACTION_DISCARD:
			discard(binding);
			break;
		case ACTION_REFUSE:
			binding_refuse(binding, FATAL);
			break;
	}
}

/*
 * A standby's data pages can be ahead of its pg_wal once its ring is lost.
 * Core keeps it from being promoted before minRecoveryPoint, but not from
 * being started as a primary, by taking standby.signal away.
 */
void
binding_check_standby(const ControlFileData *control)
{
	WalScanResult scan;

	if ((control->state != DB_IN_ARCHIVE_RECOVERY && control->state != DB_SHUTDOWNED_IN_RECOVERY) ||
		path_exists(STANDBY_SIGNAL_FILE) || path_exists(RECOVERY_SIGNAL_FILE) ||
		path_exists(BACKUP_LABEL_FILE))
		return;
	scan = walscan(control, latest_timeline(control), NULL, WALSCAN_NO_LIMIT);
	if (scan.resume_at < control->minRecoveryPoint)
		ereport(FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this standby cannot leave standby mode before it has replayed up to %X/%X",
					   LSN_FORMAT_ARGS(control->minRecoveryPoint)),
				errdetail("Its WAL ends at %X/%X, behind its data files, as happens when a ring is discarded.",
						  LSN_FORMAT_ARGS(scan.resume_at)),
				errhint("Put standby.signal back and let the server catch up, or rebuild it."));
}
