/*-------------------------------------------------------------------------
 *
 * evidence.c
 *	  Find out what a stopped cluster owes to a ring.
 *
 * This changes nothing, and leaves every conclusion to decide().
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "port/fileops.h"
#include "recovery/evidence.h"
#include "recovery/leftovers.h"

/* Open the marker's ring, which may have moved along with the setting. */
static void
open_marked_ring(RingFile *ring, const Cluster *cluster, const Marker *marker)
{
	char moved[MAXPGPATH];

	ringfile_open(ring, marker->ring_path);
	if (ring->condition == RING_MISSING && cluster->ring_directory != NULL)
	{
		snprintf(moved, sizeof(moved), "%s%s", cluster->ring_directory,
				 strrchr(marker->ring_path, '/'));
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

/* Would recovery, with the ring applied, reach all that the ring vouches for? */
static bool
fits_wal(Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;
	RingFile *ring = &binding->ring;

	/* On a primary, start passes a checkpoint before pg_control learns of it. */
	binding->is_stale = control->state != DB_IN_ARCHIVE_RECOVERY &&
						ring->start <= control->checkPoint;
	if (binding->is_stale)
		return false;
	binding->scan = walscan(control, ring->header.timeline, ring, Max(ring->start, ring->end));
	return binding->scan.reached_limit;
}

static TimeLineID
latest_timeline(const ControlFileData *control)
{
	return Max(control->checkPointCopy.ThisTimeLineID, control->minRecoveryPointTLI);
}

/*
 * A standby's data pages can be ahead of its pg_wal once its ring is lost.
 * Core keeps it from being promoted before minRecoveryPoint, but not from
 * being started as a primary, by taking standby.signal away.
 */
static bool
is_leaving_standby_mode(const Binding *binding)
{
	DBState state = binding->cluster->control->state;

	return binding->cluster->starting &&
		   (state == DB_IN_ARCHIVE_RECOVERY || state == DB_SHUTDOWNED_IN_RECOVERY) &&
		   !path_exists(STANDBY_SIGNAL_FILE) && !path_exists(RECOVERY_SIGNAL_FILE) &&
		   !binding->evidence.has_backup_label;
}

/* Scanning takes time, so look only for what could overturn the action so far. */
static void
examine_wal(Binding *binding, Action action)
{
	const ControlFileData *control = binding->cluster->control;
	Evidence *evidence = &binding->evidence;
	TimeLineID timeline = latest_timeline(control);
	bool leaving = is_leaving_standby_mode(binding);

	if (action_applies(action))
	{
		evidence->misfit = !fits_wal(binding);
		timeline = Max(timeline, binding->ring.header.timeline);
	}
	if (action_refuses(action) || evidence->misfit || (action != ACTION_DISCARD && !leaving))
		return;

	if (action == ACTION_DISCARD && evidence->marker == MARKER_OK)
		timeline = Max(timeline, binding->marker.timeline);
	binding->scan = walscan(control, timeline, action_applies(action) ? &binding->ring : NULL,
							WALSCAN_NO_LIMIT);
	evidence->lacks_checkpoint = control->state != DB_IN_ARCHIVE_RECOVERY &&
								 binding->scan.last_record_end <= control->checkPoint;
	evidence->leaves_early = leaving && binding->scan.resume_at < control->minRecoveryPoint;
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
		leftovers_find_own(ring, cluster->ring_directory, control->system_identifier, 0);

	evidence->ring_named = cluster->ring_file != NULL;
	evidence->has_backup_label = path_exists(BACKUP_LABEL_FILE);
	evidence->stopped_cleanly = control->state == DB_SHUTDOWNED ||
								control->state == DB_SHUTDOWNED_IN_RECOVERY;
	if (evidence->marker == MARKER_OK)
		binding->nonce = binding->marker.nonce;
	else if (ring->has_header)
		binding->nonce = ring->header.nonce;
	evidence->own = ringfile_is_owned_by(ring, ".") && ring->header.nonce == binding->nonce;
	ringfile_lock(ring,
				  evidence->own || !(evidence->has_backup_label || evidence->stopped_cleanly));
	check_identity(ring, control, binding->nonce);

	evidence->discard_requested = cluster->discard_any ||
								  (binding->nonce != 0 && binding->nonce == cluster->discard_nonce);
	evidence->is_volatile = evidence->marker == MARKER_OK &&
							media[binding->marker.medium].loss == LOSS_IS_EXPECTED;
	evidence->ring = ring->condition;
	examine_wal(binding, decide(evidence));

	/* The scan may have hit a bad block. */
	evidence->ring = ring->condition;
	binding->action = decide(evidence);
}
