/*-------------------------------------------------------------------------
 *
 * evidence.c
 *	  Find out what a stopped cluster owes to a ring.
 *
 * This answers the three questions of decision.h, each in one function, and changes nothing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/evidence.h"
#include "recovery/search.h"

/* Did it crash as a primary, with a checkpoint of its own? */
static bool
is_settled_primary(const ControlFileData *control)
{
	return !control_is_standby(control) && control->minRecoveryPoint == InvalidXLogRecPtr;
}

/* Read the notes, less those that a restore or a server without nvwal has outdated. */
static void
read_notes(Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;
	TimeLineID timeline = control_timeline(control);
	Note *discard = &binding->discard;

	if (control->state == DB_SHUTDOWNED)
		return;
	*discard = note_read(NOTE_DISCARD, timeline);
	if (!binding->has_backup_label)
		binding->repair = note_read(NOTE_REPAIR, timeline);
	if (!binding->has_backup_label && !binding->has_signal)
		binding->applied = note_read(NOTE_APPLIED, timeline);

	if (discard->timeline < timeline ||
		(is_settled_primary(control) && discard->end_of_wal != InvalidXLogRecPtr &&
		 control->checkPoint >= discard->end_of_wal))
		*discard = (Note){0};
	if (binding->applied.timeline != timeline || control->checkPoint >= binding->applied.end_of_wal)
		binding->applied = (Note){0};
}

/* Which ring is in question, and whose WAL did it hold? */
static void
identify_ring(Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;
	const Note *notes[] = {&binding->discard, &binding->repair};

	binding->timeline = control_timeline(control);
	if (binding->marker_condition == MARKER_OK)
	{
		binding->nonce = binding->marker.nonce;
		binding->timeline = Max(binding->timeline, binding->marker.timeline);
		if (marker_says(MARKER_WAITED) || medium_needs_standby(&media[binding->marker.medium]))
			binding->history |= NOTE_WAITED;
		if (marker_says(MARKER_DECODES_DRAINED) && !binding->is_copy)
			binding->history |= NOTE_DECODED_DRAINED;
	}
	else if (binding->ring.has_header)
		binding->nonce = binding->ring.header.nonce;
	else
		binding->nonce = binding->repair.magic != 0 ? binding->repair.nonce :
													  binding->applied.nonce;

	binding->is_unpatched = binding->marker_condition != MARKER_ABSENT ?
								marker_says(MARKER_UNPATCHED) :
								binding->ring.is_unpatched;
	binding->source = !control_is_standby(control) ? SOURCE_SELF :
					  marker_says(MARKER_CASCADED) ? SOURCE_STANDBY :
													 SOURCE_PRIMARY;

	/* An earlier loss that has not been made up for yet counts too. */
	for (size_t i = 0; i < lengthof(notes); i++)
		if (notes[i]->magic != 0 && notes[i]->timeline >= binding->timeline)
		{
			binding->timeline = notes[i]->timeline;
			binding->source = Min(binding->source, notes[i]->source);
			binding->history |= notes[i]->history;
		}
}

/* Is the data directory plainly not as a crash has left it? */
static bool
is_restored_or_reset(const Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;

	/* A node can stop cleanly under repair.  An offline backup of it has only the marker's copy. */
	bool is_under_repair = binding->repair.magic != 0 ||
						   (control_is_standby(control) && binding->marker_condition == MARKER_OK &&
							marker_is_only_in_wal() && !path_exists(RECOVERY_SIGNAL_FILE));

	return (control_is_stopped(control) && !is_under_repair) ||
		   (binding->has_backup_label && binding->has_signal);
}

static Debt
find_debt(const Binding *binding, Consent consent)
{
	const bool has_marker = binding->marker_condition != MARKER_ABSENT;

	if (binding->repair.magic != 0)
		return DEBT_RING;

	/* The commits of a ring that was applied are owed until recovery has passed them. */
	if (!has_marker && binding->ring.condition == RING_MISSING)
		return binding->applied.magic != 0 && consent != CONSENT_NONE ? DEBT_RING : DEBT_NONE;
	if (is_restored_or_reset(binding))
		return DEBT_VOID;

	/* A backup script can leave its label in the live directory. */
	if (binding->has_backup_label)
		return binding->scan.reached_limit || !binding->is_copy ? DEBT_RING : DEBT_VOID;

	/* A server without nvwal passes over the marker's copy in pg_wal, and leaves it there. */
	if (has_marker && marker_is_only_in_wal() && binding->scan.contradicted_at != InvalidXLogRecPtr)
		return DEBT_VOID;
	return binding_is_bound(binding) ? DEBT_RING : DEBT_UNCLAIMED;
}

static Fate
find_fate(const Binding *binding)
{
	const RingFile *ring = &binding->ring;

	if (binding->marker_condition == MARKER_NEWER || ring->condition == RING_DENIED ||
		ring->condition == RING_NEWER)
		return FATE_OUT_OF_REACH;

	/* Only the lost ring itself ends a repair, and only until a later timeline is reached. */
	if (ring->condition == RING_OK && binding->scan.reached_limit &&
		(binding->repair.magic == 0 ||
		 (binding->repair.nonce == ring->header.nonce &&
		  ring->header.timeline >= control_timeline(binding->cluster->control))))
		return FATE_FITS;

	/* A copy's source has its ring in use, or has gone on in it, and that ring is not for us. */
	if (binding->cluster->ring_file != NULL ||
		((binding->own || !binding->is_copy) &&
		 (ring->condition == RING_LOCKED || binding->broken_below)))
		return FATE_DOUBTFUL;
	return FATE_LOST;
}

/* If the ring is not where it was made, find out whether it may still be there, out of sight. */
static void
look_for_hidden_ring(Binding *binding)
{
	const Marker *marker = &binding->marker;
	bool needs_proof;

	/* A reboot takes a ring in memory away, and leaves no trace of it. */
	if (binding->marker_condition == MARKER_OK)
		needs_proof = media[marker->medium].filesystems != FILESYSTEM_MEMORY &&
					  (binding->ring.condition == RING_MISSING ||
					   (access(marker->ring_path, F_OK) != 0 && errno == ENOENT));
	else
		needs_proof = binding->ring.condition == RING_MISSING &&
					  (binding->marker_condition == MARKER_DAMAGED ||
					   (binding->repair.history & NOTE_MAY_BE_HIDDEN) != 0);
	binding->finding = "";
	binding->may_be_hidden = needs_proof && !marker_ring_is_gone(&binding->finding);
}

/* A standby's commits are its primary's, and it needs no second thought to get them again. */
static Elsewhere
find_elsewhere(const Binding *binding)
{
	if (binding->may_be_hidden)
		return ELSEWHERE_DEVICE;
	if (binding->source != SOURCE_SELF || binding_is_volatile(binding))
		return ELSEWHERE_NOWHERE;
	return binding->history & NOTE_WAITED ? ELSEWHERE_STANDBYS : ELSEWHERE_NOWHERE;
}

/*
 * Does nvwal.on_lost_ring = discard apply?  It is for a primary that starts as one.  Single-user
 * mode may be pg_rewind's, so it begins a repair instead.  It may also be a start script's, so
 * the setting still applies afterwards, unless the node has been started as a standby.
 *
 * An unpatched server's ring is never repaired, so for that it applies in any kind of start.
 */
static bool
setting_allows_discard(const Binding *binding)
{
	const Cluster *cluster = binding->cluster;

	if (cluster->ring_may_vanish && binding->is_unpatched)
		return binding_ring_has_vanished(binding);
	if (!cluster->ring_may_vanish || cluster->single_user || path_exists(STANDBY_SIGNAL_FILE))
		return false;
	if (binding->repair.magic != 0)
		return (binding->repair.history & NOTE_SINGLE_USER) != 0 &&
			   binding->ring.condition == RING_MISSING;
	return binding_ring_has_vanished(binding) && !control_is_standby(cluster->control);
}

static Consent
find_consent(const Binding *binding)
{
	const Cluster *cluster = binding->cluster;
	Consent consent = cluster->consent;

	/* A discard that a crash cut short is done again, whoever asked for it. */
	if (binding->discard.magic != 0 && binding->discard.nonce == binding->nonce)
		return CONSENT_FORCE;
	if (binding->nonce != 0 && binding->nonce == cluster->discard_nonce)
		return CONSENT_LOSS;

	if (binding_is_volatile(binding) ?
			binding_ring_has_vanished(binding) && binding->ring.condition == RING_MISSING :
			setting_allows_discard(binding))
		consent = Max(consent, CONSENT_IF_NOWHERE);
	return consent;
}

/*
 * pg_rewind, or Patroni before it, runs single-user mode on a crashed node, and tries only
 * once.  So let that begin a repair, or go on with one: it replays, and stops.
 */
static bool
can_repair(const Binding *binding)
{
	const Cluster *cluster = binding->cluster;

	/* No other node has the WAL of such a ring. */
	if (binding->is_unpatched)
		return false;
	if (!cluster->single_user)
		return cluster->has_conninfo && path_exists(STANDBY_SIGNAL_FILE);
	return !binding->has_signal && !binding->has_backup_label &&
		   (!control_is_stopped(cluster->control) ||
			(binding->repair.history & NOTE_SINGLE_USER) != 0);
}

/*
 * Can the node go on from the action?  That takes finding the end of its WAL.
 *
 * A standby that an earlier release ran can have data pages ahead of its pg_wal
 * once its ring is lost.  Core keeps it from being promoted before
 * minRecoveryPoint, but not from being started as a primary.
 */
static Veto
find_veto(Binding *binding)
{
	const Cluster *cluster = binding->cluster;
	const ControlFileData *control = cluster->control;
	bool gives_up = binding->action == ACTION_DISCARD || binding->action == ACTION_REPAIR;
	bool leaving = cluster->starting && control_is_standby(control) && !binding->has_signal &&
				   !binding->has_backup_label;

	/* A discard is rare and final, so it reads everything. */
	if (leaving || gives_up)
		binding->scan =
			walscan(control, binding->timeline,
					binding->action == ACTION_APPLY ? &binding->ring : NULL, WALSCAN_NO_LIMIT,
					cluster_scans_quickly(cluster) &&
						(binding->action != ACTION_DISCARD || binding_is_volatile(binding)));
	if (gives_up && binding->scan.last_record_end < binding->applied.end_of_wal)
		binding->broken_below = true;

	if (gives_up && !control_is_standby(control) &&
		binding->scan.last_record_end <= control->checkPoint)
		return VETO_LACKS_CHECKPOINT;
	if (leaving && binding->scan.resume_at < control->minRecoveryPoint)
		return VETO_LEAVES_EARLY;

	if (cluster->cannot_steer_recovery &&
		(binding->action == ACTION_REPAIR || binding_leaves_fork(binding)))
		return VETO_NEEDS_HOOK;

	/* Otherwise single-user mode only marks the cluster as stopped, for pg_rewind. */
	if (cluster->single_user && binding_leaves_fork(binding) &&
		(!is_settled_primary(control) || binding->has_backup_label))
		return VETO_SINGLE_USER;
	return VETO_NONE;
}

/* Is this a restore that is to replay all the WAL that can be had, and then be promoted? */
bool
binding_restores_to_end(const Binding *binding)
{
	return !binding->cluster->has_target && path_exists(RECOVERY_SIGNAL_FILE) &&
		   !path_exists(STANDBY_SIGNAL_FILE);
}

/* Gather the evidence and decide.  The caller ends with binding_close(). */
void
binding_examine(Binding *binding, const Cluster *cluster)
{
	Evidence *evidence = &binding->evidence;

	memset(binding, 0, sizeof(*binding));
	binding->cluster = cluster;
	binding->marker_condition = marker_read(&binding->marker);
	binding->has_backup_label = path_exists(BACKUP_LABEL_FILE);
	binding->has_signal = path_exists(STANDBY_SIGNAL_FILE) || path_exists(RECOVERY_SIGNAL_FILE);
	read_notes(binding);
	search_ring(binding, is_restored_or_reset(binding));
	identify_ring(binding);
	look_for_hidden_ring(binding);

	evidence->consent = find_consent(binding);
	evidence->debt = find_debt(binding, evidence->consent);
	evidence->fate = find_fate(binding);
	evidence->elsewhere = find_elsewhere(binding);
	evidence->can_repair = can_repair(binding);
	binding->action = decide(*evidence);

	if (evidence->debt <= DEBT_VOID &&
		(cluster->ring_file != NULL ? binding->has_backup_label || binding->has_signal :
									  binding_restores_to_end(binding)))
		search_tails(binding);
	if (binding->veto == VETO_NONE && binding->action != ACTION_REFUSE)
		binding->veto = find_veto(binding);
	if (binding->veto != VETO_NONE)
		binding->action = ACTION_REFUSE;
}

/* Let go of the rings. */
void
binding_close(Binding *binding)
{
	ringfile_close(&binding->ring);
	for (int i = 0; i < binding->tail_count; i++)
		ringfile_close(&binding->tails[i].ring);
}
