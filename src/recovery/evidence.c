/*-------------------------------------------------------------------------
 *
 * evidence.c
 *	  Gather the evidence on which decide() acts.
 *
 * evidence_gather() reads the marker, the notes and the signal files into the ClusterState, has
 * search.c find the ring, and then works out the Evidence from the ClusterState.  It scans pg_wal
 * for the end of WAL only if the decision depends on that.  Nothing here changes a file.
 *
 * The Evidence includes what the operator has agreed to lose, so the rules for nvwal.on_lost_ring
 * and nvwal.discard_ring are here.  decide.c says how much consent a discard needs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/recovery.h"

/*
 * Did this node last run as a primary, with a checkpoint of its own?  That excludes a standby, and
 * a node that was promoted but has not completed a checkpoint since.  It need not have crashed.
 */
static bool
was_plain_primary(const ControlFileData *control)
{
	return !control_is_standby(control) && control->minRecoveryPoint == InvalidXLogRecPtr;
}

/* Read the notes, less those that a restore or a server without nvwal has outdated. */
static void
read_notes(ClusterState *state)
{
	const ControlFileData *control = state->cluster->control;
	TimeLineID timeline = control_timeline(control);

	if (control->state == DB_SHUTDOWNED)
		return;
	state->discard = note_read(NOTE_DISCARD, timeline);
	if (!state->has_backup_label)
		state->repair = note_read(NOTE_REPAIR, timeline);
	if (!state->has_backup_label && !state->has_signal)
		state->applied = note_read(NOTE_APPLIED, timeline);

	/* A discard is over once the node is on a later timeline, or has a checkpoint past it. */
	if (state->discard.timeline < timeline ||
		(was_plain_primary(control) && state->discard.end_of_wal != InvalidXLogRecPtr &&
		 control->checkPoint >= state->discard.end_of_wal))
		state->discard = (Note){0};

	/* NOTE_APPLIED is out of date on another timeline, or after a checkpoint past its end. */
	if (state->applied.timeline != timeline || control->checkPoint >= state->applied.end_of_wal)
		state->applied = (Note){0};

	state->has_repair_note = note_exists(state->repair);
	state->has_discard_note = note_exists(state->discard);
	state->has_applied_note = note_exists(state->applied);
}

/* Read what the data directory says of itself. */
static void
read_data_directory(ClusterState *state)
{
	state->marker_condition = marker_read(&state->marker);
	state->marker_dir_is_missing = marker_dir_is_missing();
	state->marker_is_original = marker_is_original();
	state->marker_says_cascaded = marker_says(MARKER_CASCADED);
	state->marker_says_waited = marker_says(MARKER_WAITED);
	state->marker_says_decodes_drained = marker_says(MARKER_DECODES_DRAINED);
	state->marker_says_unpatched = marker_says(MARKER_UNPATCHED);
	state->marker_ring_start = marker_ring_start();

	state->has_backup_label = path_exists(BACKUP_LABEL_FILE);
	state->has_standby_signal = path_exists(STANDBY_SIGNAL_FILE);
	state->has_recovery_signal = path_exists(RECOVERY_SIGNAL_FILE);
	state->has_signal = state->has_standby_signal || state->has_recovery_signal;
	read_notes(state);
}

/* Work out the ring's nonce and timeline, and where its WAL came from and may have gone. */
static void
identify_ring(ClusterState *state)
{
	const ControlFileData *control = state->cluster->control;
	const Note *notes[] = {&state->discard, &state->repair};

	state->timeline = control_timeline(control);
	if (state->marker_condition == MARKER_OK)
	{
		state->nonce = state->marker.nonce;
		state->timeline = Max(state->timeline, state->marker.timeline);
		if (state->marker_says_waited || medium_needs_standby(&media[state->marker.medium]))
			state->flags |= NOTE_WAITED;
		if (state->marker_says_decodes_drained && !state->is_copy)
			state->flags |= NOTE_DECODED_DRAINED;
	}
	else if (state->ring.has_header)
		state->nonce = state->ring.header.nonce;
	else
		state->nonce = state->has_repair_note ? state->repair.nonce : state->applied.nonce;

	state->is_unpatched = state->marker_condition != MARKER_ABSENT ? state->marker_says_unpatched :
																	 state->ring.is_unpatched;
	state->source = !control_is_standby(control) ? SOURCE_SELF :
					state->marker_says_cascaded	 ? SOURCE_STANDBY :
												   SOURCE_PRIMARY;

	/*
	 * Add what the notes say of an earlier loss that has not been made up for yet.  The lower
	 * source wins, so WAL that this node once wrote as a primary still counts as its own.
	 */
	for (size_t i = 0; i < lengthof(notes); i++)
		if (note_exists(*notes[i]) && notes[i]->timeline >= state->timeline)
		{
			state->timeline = notes[i]->timeline;
			state->source = Min(state->source, notes[i]->source);
			state->flags |= notes[i]->flags;
		}
}

/*
 * Was the cluster stopped cleanly, or restored from a backup?  pg_resetwal also leaves it marked
 * as stopped.
 */
static bool
is_stopped_or_restored(const ClusterState *state)
{
	const ControlFileData *control = state->cluster->control;

	/*
	 * A node under repair still lacks the ring's WAL after a clean stop, so it does not count as
	 * stopped.  Normally the repair note shows that.  An offline backup of such a standby has no
	 * notes, because it leaves pg_replslot out.  We recognize the backup by its having the marker's
	 * copy in pg_wal but no marker.
	 */
	bool is_under_repair = state->has_repair_note ||
						   (control_is_standby(control) && state->marker_condition == MARKER_OK &&
							state->marker_dir_is_missing && !state->has_recovery_signal);

	return (control_is_stopped(control) && !is_under_repair) ||
		   (state->has_backup_label && state->has_signal);
}

/* The first question: does this cluster's WAL need a ring to be complete? */
static RingRequired
is_ring_required(const ClusterState *state, Consent consent)
{
	const bool has_marker = state->marker_condition != MARKER_ABSENT;

	if (state->has_repair_note)
		return REQUIRED_YES;

	/*
	 * With no marker and no ring, the start normally goes ahead.  If a ring was applied earlier,
	 * startup/repair.c then checks that recovery reaches its commits.  But if the operator has
	 * consented to losing those commits, treat the ring as required, so that it is discarded.
	 */
	if (!has_marker && state->ring.condition == RING_MISSING)
		return state->has_applied_note && consent != CONSENT_NONE ? REQUIRED_YES : REQUIRED_NO;
	if (is_stopped_or_restored(state))
		return REQUIRED_NO_LONGER;

	/*
	 * There is a backup_label but no signal file.  This may be a restored backup, or a live
	 * directory in which a backup script left its label.  Take it for the live directory if the
	 * ring continues its WAL, or if the marker was made here.
	 */
	if (state->has_backup_label)
		return state->scan.reached_limit || !state->is_copy ? REQUIRED_YES : REQUIRED_NO_LONGER;

	/*
	 * A server without nvwal can start if only the marker's copy in pg_wal is there, and it leaves
	 * the copy in place.  If it has written other WAL at the ring's positions, the ring is
	 * obsolete.
	 */
	if (has_marker && state->marker_dir_is_missing &&
		state->scan.contradicted_at != InvalidXLogRecPtr)
		return REQUIRED_NO_LONGER;
	return state_names_ring(state) ? REQUIRED_YES : REQUIRED_PERHAPS;
}

/* The second question: is that ring here, and does it continue pg_wal? */
static RingCheckResult
check_ring(const ClusterState *state)
{
	const RingFile *ring = &state->ring;

	if (state->marker_condition == MARKER_NEWER || ring->condition == RING_DENIED ||
		ring->condition == RING_NEWER)
		return CHECK_OUT_OF_REACH;

	/*
	 * During a repair, only the ring that was lost can fit, and only if the node has not moved on
	 * to a later timeline.
	 */
	if (ring->condition == RING_OK && state->scan.reached_limit &&
		(!state->has_repair_note ||
		 (state->repair.nonce == ring->header.nonce &&
		  ring->header.timeline >= control_timeline(state->cluster->control))))
		return CHECK_FITS;

	/*
	 * The ring may be sound, with the fault elsewhere: the operator may have named the wrong file,
	 * or our ring is locked, or pg_wal ends before it begins.  In a copy of a cluster the last two
	 * are expected, since the original still uses that ring.  For the copy, it is simply lost.
	 */
	if (state->cluster->ring_file != NULL ||
		((state->own || !state->is_copy) &&
		 (ring->condition == RING_LOCKED || state->wal_ends_before_ring)))
		return CHECK_DOUBTFUL;
	return CHECK_LOST;
}

/* If the ring is not where it was made, find out whether it may still be there, out of sight. */
static void
look_for_hidden_ring(ClusterState *state)
{
	const Marker *marker = &state->marker;
	const bool repair_began_without_proof = (state->repair.flags & NOTE_MAY_BE_HIDDEN) != 0;
	bool needs_proof;

	/* A ring in memory needs no proof that it is gone: a reboot removes it without a trace. */
	if (state->marker_condition == MARKER_OK)
		needs_proof = media[marker->medium].filesystems != FILESYSTEM_MEMORY &&
					  (state->ring.condition == RING_MISSING ||
					   (access(marker->ring_path, F_OK) != 0 && errno == ENOENT));
	else
		needs_proof = state->ring.condition == RING_MISSING &&
					  (state->marker_condition == MARKER_DAMAGED || repair_began_without_proof);

	/*
	 * One proof that the ring is gone is that its directory has changed since the marker was made.
	 * But a start under repair changes that directory itself, by setting old rings aside and making
	 * a new one.  So if the repair began without proof, such a change does not count.
	 */
	state->finding = "";
	state->may_be_hidden = needs_proof &&
						   !marker_ring_is_gone(repair_began_without_proof, &state->finding);
}

/*
 * The third question: where else may the ring's commits be?  A standby can stream its WAL again
 * after a discard, so its primary's copy is no reason to ask for more consent.
 */
static OtherCopy
find_other_copy(const ClusterState *state)
{
	if (state->may_be_hidden)
		return OTHER_COPY_ON_DEVICE;
	if (state->source != SOURCE_SELF || state_ring_is_volatile(state))
		return OTHER_COPY_NONE;
	return state->flags & NOTE_WAITED ? OTHER_COPY_ON_STANDBYS : OTHER_COPY_NONE;
}

/* Does nvwal.on_lost_ring = discard apply to this ring, and to this kind of start? */
static bool
setting_allows_discard(const ClusterState *state)
{
	const Cluster *cluster = state->cluster;

	if (!cluster->discards_lost_ring)
		return false;

	/* An unpatched server's ring is never repaired, so any kind of start may discard it. */
	if (state->is_unpatched)
		return state_ring_has_vanished(state);

	/* A standby is repaired instead.  So is a node in single-user mode, which pg_rewind runs. */
	if (state->has_standby_signal || cluster->single_user)
		return false;

	/*
	 * Once a repair has begun, the setting no longer applies.  The exception is a repair that only
	 * single-user mode has run, because a start script may use that mode before each start.
	 */
	if (state->has_repair_note)
		return (state->repair.flags & NOTE_SINGLE_USER) != 0 &&
			   state->ring.condition == RING_MISSING;

	return !control_is_standby(cluster->control) && state_ring_has_vanished(state);
}

/* Has the operator accepted this loss in advance, by the choice of medium or by the setting? */
static bool
loss_is_accepted_in_advance(const ClusterState *state)
{
	if (state_ring_is_volatile(state))
		return state->ring.condition == RING_MISSING && state_ring_has_vanished(state);
	return setting_allows_discard(state);
}

/* How much has the operator agreed to lose? */
static Consent
find_consent(const ClusterState *state)
{
	const Cluster *cluster = state->cluster;

	/* A discard that a crash cut short is done again, whoever asked for it. */
	if (state->has_discard_note && state->discard.nonce == state->nonce)
		return CONSENT_FORCE;

	/* nvwal.discard_ring names this very ring. */
	if (state->nonce != 0 && state->nonce == cluster->discard_nonce)
		return CONSENT_LOSS;

	if (loss_is_accepted_in_advance(state))
		return Max(cluster->consent, CONSENT_IF_NO_OTHER_COPY);
	return cluster->consent;
}

/*
 * Can this start begin or continue a repair by streaming?
 *
 * pg_rewind, or Patroni before it, runs single-user mode on a crashed node, and tries only
 * once.  So let that begin a repair, or go on with one: it replays, and stops.
 */
static bool
can_repair(const ClusterState *state)
{
	const Cluster *cluster = state->cluster;

	/* An unpatched server sends only drained WAL, so no other node has what was lost. */
	if (state->is_unpatched)
		return false;
	if (!cluster->single_user)
		return cluster->has_conninfo && state->has_standby_signal;
	return !state->has_signal && !state->has_backup_label &&
		   (!control_is_stopped(cluster->control) || (state->repair.flags & NOTE_SINGLE_USER) != 0);
}

/*
 * May the ring be hidden, and is its directory missing in a place where a start does not create it?
 * A repair that has begun goes on regardless.
 */
static bool
device_is_absent(const ClusterState *state)
{
	const char *directory = cluster_directory_to_search(state->cluster);

	return state->may_be_hidden && !state->has_repair_note && directory != NULL &&
		   access(directory, F_OK) != 0 && errno == ENOENT &&
		   place_ancestor_to_create_in(directory, ".", state->cluster->medium) == NULL;
}

/* Is this a restore that is to use any ring which continues its WAL? */
static bool
restore_wants_rings(const ClusterState *state)
{
	if (state->evidence.required != REQUIRED_NO && state->evidence.required != REQUIRED_NO_LONGER)
		return false;
	if (state->cluster->ring_file != NULL)
		return state->has_backup_label || state->has_signal;
	return state_restores_to_end(state);
}

/* Find where the WAL will end once the action is carried out, and what it then lacks. */
static void
scan_to_end_of_wal(ClusterState *state)
{
	const ControlFileData *control = state->cluster->control;
	const Action action = decide_without_vetoes(state->evidence);

	/*
	 * A discard is final, so read all the WAL for it.  The exception is a volatile ring, whose loss
	 * is expected at a reboot.
	 */
	const bool quick = cluster_scans_quickly(state->cluster) &&
					   (action != ACTION_DISCARD || state_ring_is_volatile(state));

	state->scan = walscan(control, state->timeline, action == ACTION_APPLY ? &state->ring : NULL,
						  WALSCAN_NO_LIMIT, quick);
	if (decide_gives_up_ring(action) && state->scan.last_record_end < state->applied.end_of_wal)
		state->wal_ends_before_ring = true;
	state->evidence.wal_lacks_checkpoint = !control_is_standby(control) &&
										   state->scan.last_record_end <= control->checkPoint;
	state->evidence.wal_is_behind_data = state->scan.resume_at < control->minRecoveryPoint;
}

/* Fill in all of the state but the decision.  This leaves the rings open and locked. */
void
evidence_gather(ClusterState *state, const Cluster *cluster)
{
	const ControlFileData *control = cluster->control;
	Evidence *evidence = &state->evidence;

	memset(state, 0, sizeof(*state));
	state->cluster = cluster;
	read_data_directory(state);
	search_ring(state, is_stopped_or_restored(state));
	identify_ring(state);
	look_for_hidden_ring(state);

	evidence->consent = find_consent(state);
	evidence->required = is_ring_required(state, evidence->consent);
	evidence->check = check_ring(state);
	evidence->other_copy = find_other_copy(state);
	evidence->can_repair = can_repair(state);
	evidence->discard_is_pending = state->has_discard_note;
	evidence->wal_stayed_here = state_wal_stayed_here(state);
	evidence->device_is_absent = device_is_absent(state);
	evidence->lacks_hook = cluster->lacks_hook;
	evidence->leaves_standby_mode = cluster->starting && control_is_standby(control) &&
									!state->has_signal && !state->has_backup_label;

	/*
	 * Single-user mode cannot start the new timeline that a discard needs.  A plain primary can do
	 * without: repair_begin() marks the cluster as stopped, for pg_rewind, and exits with no replay
	 * and no new WAL.  That relies on the data files being complete up to the last checkpoint.  A
	 * standby, a backup or a newly promoted node would have to go through recovery, and would then
	 * write WAL on the old timeline.
	 */
	evidence->single_user_would_write = cluster->single_user &&
										(!was_plain_primary(control) || state->has_backup_label);

	if (restore_wants_rings(state))
		search_continuing_rings(state);
	if (decide_needs_end_of_wal(*evidence))
		scan_to_end_of_wal(state);
}
