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
#include "recovery/control.h"
#include "recovery/evidence.h"
#include "recovery/leftovers.h"
#include "ring/contents.h"

/*
 * Open the marker's ring.  It may have moved along with the setting, or have been
 * set aside by another cluster that took over our old directory.
 */
static void
open_marked_ring(RingFile *ring, const Cluster *cluster, const Marker *marker)
{
	char directory[MAXPGPATH];
	const char *directories[] = {directory, cluster->ring_directory};
	const char *name = strrchr(marker->ring_path, '/');
	int stem = (int) strcspn(name, ".");

	path_parent(marker->ring_path, directory);
	ringfile_open(ring, marker->ring_path);
	for (int i = 1; i < 4 && ring->condition == RING_MISSING; i++)
		if (directories[i % 2] != NULL)
			ringfile_open(ring, psprintf("%s%.*s%s", directories[i % 2], stem, name,
										 i < 2 ? RING_SUFFIX : ORPHAN_SUFFIX));
	if (ring->condition == RING_MISSING)
		strlcpy(ring->path, marker->ring_path, sizeof(ring->path));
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

static bool
is_stale(const RingFile *ring, const ControlFileData *control)
{
	return !control_is_standby(control) &&
		   ringfile_predates(ring, marker_reached(), control->checkPointCopy.redo,
							 control->checkPoint);
}

/* Would recovery, with the ring applied, reach all that the ring vouches for? */
static WalScanResult
scan_with(RingFile *ring, const Cluster *cluster)
{
	return walscan(cluster->control, ring->header.timeline, ring, Max(ring->start, ring->end),
				   cluster->starting);
}

/*
 * A directory that was moved or copied without its marker is no longer its ring's
 * owner.  So look at any ring of this system that would add to our WAL.  A standby
 * leaves alone the rings that another node of its cluster still has a marker for.
 */
static bool
continues_our_wal(RingFile *ring, const void *context)
{
	const Cluster *cluster = context;
	const ControlFileData *control = cluster->control;

	ringfile_lock(ring, false);
	check_identity(ring, control, ring->header.nonce);
	return ring->condition == RING_OK && !ringfile_is_empty(ring) && !is_stale(ring, control) &&
		   ring->end > control->checkPoint && ring->header.timeline >= control_timeline(control) &&
		   !(control_is_standby(control) && leftovers_is_marked(ring)) &&
		   scan_with(ring, cluster).reached_limit &&
		   !walscan(control, ring->header.timeline, NULL, ring->end, cluster->starting)
				.reached_limit;
}

static void
find_ring(Binding *binding)
{
	const Cluster *cluster = binding->cluster;
	const Evidence *evidence = &binding->evidence;
	RingFile *ring = &binding->ring;
	uint64 system = cluster->control->system_identifier;

	if (cluster->ring_file != NULL)
		ringfile_open(ring, cluster->ring_file);
	else if (evidence->marker == MARKER_OK)
		open_marked_ring(ring, cluster, &binding->marker);
	else if (!leftovers_find_own(ring, cluster->ring_directory, system, 0) &&
			 !evidence->stopped_cleanly && !(evidence->has_backup_label && evidence->has_signal) &&
			 !evidence->repairing && !evidence->discarded)
		leftovers_find(ring, cluster->ring_directory, system, continues_our_wal, cluster);
}

/* Read the notes, less those that a restore or a server without nvwal has outdated. */
static void
read_notes(Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;
	Evidence *evidence = &binding->evidence;
	TimeLineID timeline = control_timeline(control);
	Note *discard = &binding->discard;

	if (control->state == DB_SHUTDOWNED)
		return;
	*discard = note_read(NOTE_DISCARD, timeline);
	if (!evidence->has_backup_label)
		binding->repair = note_read(NOTE_REPAIR, timeline);
	if (!evidence->has_backup_label && !evidence->has_signal)
		binding->applied = note_read(NOTE_APPLIED, timeline);

	if (discard->timeline < timeline ||
		(evidence->settled_primary && discard->end_of_wal != InvalidXLogRecPtr &&
		 control->checkPoint >= discard->end_of_wal))
		*discard = (Note){0};
	if (binding->applied.timeline != timeline || control->checkPoint >= binding->applied.end_of_wal)
		binding->applied = (Note){0};
	evidence->repairing = binding->repair.magic != 0;
	evidence->discarded = discard->magic != 0;
	evidence->applied = binding->applied.magic != 0;
}

/* Which ring is in question, and whose WAL did it hold? */
static void
identify_ring(Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;
	const Evidence *evidence = &binding->evidence;
	const Note *notes[] = {&binding->discard, &binding->repair};

	binding->timeline = control_timeline(control);
	if (evidence->marker == MARKER_OK)
	{
		binding->nonce = binding->marker.nonce;
		binding->timeline = Max(binding->timeline, binding->marker.timeline);
	}
	else if (binding->ring.has_header)
		binding->nonce = binding->ring.header.nonce;
	else
		binding->nonce = evidence->repairing ? binding->repair.nonce : binding->applied.nonce;

	binding->source = !control_is_standby(control) ? SOURCE_SELF :
					  marker_is_cascaded()		   ? SOURCE_STANDBY :
													 SOURCE_PRIMARY;

	/* An earlier loss that has not been made up for yet counts too. */
	for (size_t i = 0; i < lengthof(notes); i++)
		if (notes[i]->magic != 0 && notes[i]->timeline >= binding->timeline)
		{
			binding->timeline = notes[i]->timeline;
			binding->source = Min(binding->source, notes[i]->source);
		}
}

static void
examine_fit(Binding *binding)
{
	const Cluster *cluster = binding->cluster;
	Evidence *evidence = &binding->evidence;
	RingFile *ring = &binding->ring;

	binding->is_stale = is_stale(ring, cluster->control);
	if (!binding->is_stale)
		binding->scan = scan_with(ring, cluster);
	evidence->misfit = !binding->scan.reached_limit;
	evidence->broken_below = evidence->misfit && !binding->is_stale &&
							 !walscan(cluster->control, ring->header.timeline, NULL, ring->start,
									  cluster->starting)
								  .reached_limit;

	/* The scan may have hit a bad block. */
	evidence->ring = ring->condition;
}

/*
 * Find the end of the WAL, if that matters for the action so far.
 *
 * A standby that an earlier release ran can have data pages ahead of its pg_wal
 * once its ring is lost.  Core keeps it from being promoted before
 * minRecoveryPoint, but not from being started as a primary.
 */
static void
examine_end(Binding *binding, Action action)
{
	const Cluster *cluster = binding->cluster;
	const ControlFileData *control = cluster->control;
	Evidence *evidence = &binding->evidence;
	bool leaving = cluster->starting && control_is_standby(control) && !evidence->has_signal &&
				   !evidence->has_backup_label;

	if (action_refuses(action) || !(leaving || action == ACTION_DISCARD || action == ACTION_REPAIR))
		return;

	/* A discard is rare and final, so it reads everything. */
	binding->scan = walscan(control, binding->timeline,
							action_applies(action) ? &binding->ring : NULL, WALSCAN_NO_LIMIT,
							cluster->starting && !evidence->discard_requested);
	evidence->lacks_checkpoint = !control_is_standby(control) &&
								 binding->scan.last_record_end <= control->checkPoint;
	evidence->leaves_early = leaving && binding->scan.resume_at < control->minRecoveryPoint;
	if (evidence->applied && binding->scan.last_record_end < binding->applied.end_of_wal)
		evidence->broken_below = true;
}

/*
 * Patroni runs single-user mode on a crashed standby before pg_rewind, which it tries
 * only once.  So let that begin a repair, or go on with one: it replays, and stops.
 */
static bool
replays_for_rewind(const Binding *binding)
{
	const Evidence *evidence = &binding->evidence;

	return !evidence->has_signal && !evidence->has_backup_label && !evidence->stopped_cleanly &&
		   (control_is_standby(binding->cluster->control) || evidence->repairing);
}

/* Gather the evidence and decide.  The caller closes binding->ring. */
void
binding_examine(Binding *binding, const Cluster *cluster)
{
	const ControlFileData *control = cluster->control;
	Evidence *evidence = &binding->evidence;
	RingFile *ring = &binding->ring;
	bool is_restore;
	bool is_begun;

	memset(binding, 0, sizeof(*binding));
	binding->cluster = cluster;
	evidence->marker = marker_read(&binding->marker);
	evidence->marker_is_original = marker_is_original();
	evidence->is_volatile = evidence->marker == MARKER_OK &&
							media[binding->marker.medium].loss == LOSS_IS_EXPECTED;
	evidence->has_backup_label = path_exists(BACKUP_LABEL_FILE);
	evidence->has_signal = path_exists(STANDBY_SIGNAL_FILE) || path_exists(RECOVERY_SIGNAL_FILE);
	evidence->stopped_cleanly = control->state == DB_SHUTDOWNED ||
								control->state == DB_SHUTDOWNED_IN_RECOVERY;
	evidence->settled_primary = !control_is_standby(control) &&
								control->minRecoveryPoint == InvalidXLogRecPtr;
	evidence->ring_named = cluster->ring_file != NULL;
	evidence->single_user = cluster->single_user;
	read_notes(binding);
	evidence->can_stream = cluster->single_user ?
							   replays_for_rewind(binding) :
							   cluster->has_conninfo && path_exists(STANDBY_SIGNAL_FILE);

	find_ring(binding);
	identify_ring(binding);
	is_restore = (evidence->stopped_cleanly && !evidence->repairing) ||
				 (evidence->has_backup_label && evidence->has_signal);
	evidence->own = ringfile_is_owned_by(ring, ".") && ring->header.nonce == binding->nonce;
	ringfile_lock(ring, evidence->own || !(is_restore || evidence->has_backup_label));
	check_identity(ring, control, binding->nonce);
	evidence->ring = ring->condition;
	evidence->repairs_this_ring = evidence->repairing && ring->has_header &&
								  binding->repair.nonce == ring->header.nonce &&
								  ring->header.timeline >= control_timeline(control);

	/* A discard that a crash cut short is done again, whoever asked for it. */
	is_begun = evidence->discarded && binding->discard.nonce == binding->nonce;
	evidence->discard_forced = cluster->discard_intact || is_begun;
	evidence->discard_requested = cluster->discard_any || is_begun ||
								  (binding->nonce != 0 && binding->nonce == cluster->discard_nonce);

	if (ring->condition == RING_OK && !is_restore)
		examine_fit(binding);
	examine_end(binding, decide(evidence));
	binding->action = decide(evidence);
}
