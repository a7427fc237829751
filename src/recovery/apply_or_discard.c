/*-------------------------------------------------------------------------
 *
 * apply_or_discard.c
 *	  Carry out what was decided about a ring.
 *
 * The order of the steps leaves a cluster that starts after a crash at any of them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "port/fileops.h"
#include "recovery/apply_or_discard.h"
#include "recovery/control.h"
#include "recovery/discard.h"
#include "recovery/refusal.h"
#include "recovery/restore.h"
#include "recovery/unused_rings.h"
#include "ring/contents.h"

/* Where new WAL will begin: only a new timeline gives up a cut-off record's pages. */
static XLogRecPtr
end_of_wal(const Binding *binding)
{
	return binding_wal_stayed_here(binding) ? binding->scan.resume_at :
											  binding->scan.last_record_end;
}

static Note
make_note(const Binding *binding)
{
	return (Note){.nonce = binding->nonce,
				  .end_of_wal = binding->scan.last_record_end,
				  .timeline = binding->timeline,
				  .source = binding->source,
				  .history = binding->history};
}

/*
 * Ask for a ring of ours to be removed once recovery has replayed all its WAL.  That is only for
 * one on the data directory's filesystem, which is where a snapshot has its copy.  A ring on any
 * other may be the one that the snapshot's source needs.
 */
static void
keep_until_replayed(Binding *binding, const RingFile *ring)
{
	if (ring->condition != RING_OK || !ringfile_is_owned_by(ring, ".") ||
		!ringfile_shares_filesystem(ring, "."))
		return;
	strlcpy(binding->kept.path, ring->path, sizeof(binding->kept.path));
	binding->kept.nonce = ring->header.nonce;
	binding->kept.timeline = ring->header.timeline;
	binding->kept.end = ringfile_is_empty(ring) ? InvalidXLogRecPtr : ring->end;
}

/*
 * If recovery passes the end of this ring, has it replayed the ring's own WAL?  Not after
 * pg_resetwal, for instance, which skips ahead on the same timeline.
 */
static bool
recovery_follows_ring(const Binding *binding, const RingFile *ring)
{
	const bool is_marked = binding->marker_condition == MARKER_OK &&
						   ring->header.nonce == binding->marker.nonce;

	if (binding->action == ACTION_APPLY)
		return is_marked && ring->end <= binding->ring.end;
	return binding->action == ACTION_SET_ASIDE && binding->has_backup_label &&
		   binding->has_signal &&
		   (is_marked || ring->end >= binding->cluster->control->checkPointCopy.redo);
}

/* A restore may be tried again, and then reach a ring that it could not use this time. */
static void
keep_as_orphan(Binding *binding, RingFile *ring)
{
	const bool was_orphan = ringfile_is_orphan(ring);

	if (binding->action == ACTION_SET_ASIDE && ring->condition == RING_OK && !was_orphan)
		ringfile_keep_for_restore(ring);
	leftovers_set_aside(ring);
	if (!was_orphan && recovery_follows_ring(binding, ring))
		keep_until_replayed(binding, ring);
}

/*
 * Remove the marker.  If it came from a backup, the history that the backup
 * replaced may have left another ring, which would stop a later start.  So would a snapshot's
 * copy of the ring, if we have used its source's.
 */
static void
unbind(Binding *binding)
{
	RingFile other;

	while (leftovers_find_own(&other, cluster_directory_to_search(binding->cluster),
							  binding->cluster->control->system_identifier,
							  binding->own ? binding->nonce : 0))
	{
		keep_as_orphan(binding, &other);
		ringfile_close(&other);
	}
	marker_remove();
}

static void
report_restored(const RingFile *ring, const char *detail)
{
	ereport(LOG,
			errmsg("nvwal restored " UINT64_FORMAT
				   " bytes of WAL, from %X/%X to %X/%X, out of ring file \"%s\"",
				   ring->end - ring->start, LSN_FORMAT_ARGS(ring->start),
				   LSN_FORMAT_ARGS(ring->end), ring->path),
			detail != NULL ? errdetail_internal("%s", detail) : 0);
}

static void
apply(Binding *binding)
{
	RingFile *ring = &binding->ring;
	bool retired;

	restore_ring(ring, binding->cluster->control->checkPointCopy.redo, binding->cluster->archiving);

	/* Damage in the WAL that the scan skipped would end recovery before these commits. */
	if (binding->scan.skipped && !binding->has_signal)
		note_write(NOTE_APPLIED, make_note(binding));
	note_remove(NOTE_REPAIR);

	/* Redo comes next, and new WAL may reuse the ring's last positions. */
	retired = binding->own && ringfile_empty(ring);
	if (binding->own && !retired)
		leftovers_give_up(ring);
	unbind(binding);
	if (retired)
		(void) ringfile_remove(ring);

	if (binding->has_backup_label)
		ereport(WARNING, errmsg("nvwal applied the ring although there is a backup_label file"),
				errdetail(
					"The ring continues the WAL of this data directory, so the label may be a backup script's leftover."),
				errhint(
					"To restore a backup without the commits that came after it, restore it with recovery.signal and a recovery target."));
	ring->start = Min(ring->start, ring->end);
	report_restored(ring,
					binding->own ?
						NULL :
						psprintf("The file stays, because it belongs to data directory \"%s\".",
								 ring->header.owner.path));
}

/* The rings stay as they are until recovery has ended, but are no longer this node's concern. */
static void
apply_tails(Binding *binding)
{
	for (int i = 0; i < binding->tail_count; i++)
	{
		RingFile *ring = &binding->tails[i].ring;
		XLogRecPtr from = Max(binding->tails[i].from,
							  binding->cluster->control->checkPointCopy.redo);

		/* No server has seen these segments complete, so none has archived them. */
		restore_ring(ring, from, true);
		if (ringfile_is_owned_by(ring, ".") && !ringfile_is_orphan(ring))
			note_spent(ring->header.nonce);
		keep_until_replayed(binding, ring);
		ring->start = Max(ring->start, from);
		report_restored(ring, "It continues the WAL of this restore.");
	}
}

/* Cut the tie to the ring.  Only a ring that is ours and unused is touched. */
static void
let_go(Binding *binding)
{
	RingFile *ring = &binding->ring;

	/* The ring first: without its marker it would stop the next start. */
	if (binding->own && ring->condition != RING_LOCKED && !note_is_spent(ring->header.nonce))
		keep_as_orphan(binding, ring);

	/* No new timeline will tell this ring from a good one, should it turn up again. */
	else if (binding->action == ACTION_DISCARD && binding->is_unpatched && binding->nonce != 0)
		note_spent(binding->nonce);
	unbind(binding);
}

/* Is it certain that no logical slot's consumer, and no publisher, knows of the lost WAL? */
static bool
spares_logical_replication(const Binding *binding)
{
	return binding_wal_stayed_here(binding) ||
		   (binding->source == SOURCE_SELF && (binding->history & NOTE_DECODED_DRAINED) != 0 &&
			!binding->broken_below);
}

static char *
remove_what_knew_more(const Binding *binding, bool dry_run)
{
	Decoded decoded = spares_logical_replication(binding) ? DECODED_NOTHING_LOST : DECODED_FOR_GOOD;

	if (binding->action == ACTION_REPAIR && control_is_standby(binding->cluster->control))
		decoded = DECODED_MAY_RETURN;
	return discard_beyond(end_of_wal(binding), binding->scan.resume_at, decoded, dry_run);
}

static void
warn_if_broken_below(const Binding *binding)
{
	if (binding->broken_below && (binding->own || binding->applied.magic != 0 || !binding->is_copy))
		ereport(WARNING, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("pg_wal ends at %X/%X, before the start of the ring",
					   LSN_FORMAT_ARGS(binding->scan.last_record_end)),
				errdetail("It once reached %X/%X, so more is lost than the ring held.  Either the data directory was put back from a snapshot, or pg_wal is broken and the data files may be ahead of it.",
						  LSN_FORMAT_ARGS(binding->applied.magic != 0 ?
											  binding->applied.end_of_wal :
											  binding->ring.start)),
				errhint(
					"After a snapshot, nothing needs doing.  Otherwise put the damaged segment back from the archive or a standby before the server starts, or restore a backup."));
}

static void
warn_if_two_phase(const Binding *binding)
{
	if (binding->cluster->control->max_prepared_xacts > 0 && !binding->is_unpatched &&
		(binding->marker_condition != MARKER_OK || media[binding->marker.medium].takes_two_phase))
		ereport(WARNING, errmsg("prepared transactions may be forgotten with the ring"),
				errdetail(
					"One that was prepared last is rolled back, and one that was committed last is prepared again."),
				errhint("Compare pg_prepared_xacts with the log of the transaction manager."));
}

/* No other standby is sent undrained WAL that it could decode. */
static void
warn_if_standbys_decode(const Binding *binding)
{
	if (binding->source == SOURCE_SELF && (binding->history & NOTE_WAITED) != 0 &&
		binding->cluster->control->wal_level >= WAL_LEVEL_LOGICAL)
		ereport(WARNING,
				errmsg(
					"subscribers of a synchronous standby may have commits that are lost with the ring"),
				errdetail(
					"With \"wal_level\" set to logical, such a standby, or one that it feeds, may have decoded them."),
				errhint("Rebuild every subscriber that such a standby feeds."));
}

static void
warn_of_discard(const Binding *binding, const char *slots)
{
	XLogRecPtr end = end_of_wal(binding);

	if (binding_is_volatile(binding) && binding->ring.condition == RING_MISSING)
		ereport(WARNING,
				errmsg("volatile ring file \"%s\" is gone, and any commits after %X/%X with it",
					   binding->ring.path, LSN_FORMAT_ARGS(end)),
				errdetail("%s",
						  marker_from_this_boot(&binding->marker) ?
							  "The machine has not rebooted: the file was deleted, or its tmpfs was replaced." :
							  "The machine has rebooted."));
	else if (binding->is_unpatched)
		ereport(WARNING,
				errmsg("discarded ring " NONCE_FORMAT ", and any commits after %X/%X with it",
					   NONCE_ARG(binding->nonce), LSN_FORMAT_ARGS(end)),
				errdetail(
					"Its server had no core hook, so no standby, archive or subscriber has those commits.  All of them can go on."));
	else if (binding->source != SOURCE_SELF)
		ereport(WARNING,
				errmsg("discarded ring " NONCE_FORMAT ", and any WAL after %X/%X with it",
					   NONCE_ARG(binding->nonce), LSN_FORMAT_ARGS(end)),
				errdetail("This standby may have acknowledged commits that it no longer has.%s%s%s",
						  slots[0] ? "  Check the users of these slots: " : "", slots,
						  slots[0] ? "." : ""),
				errhint(
					"Keep it in standby mode until it has caught up with its primary.  Promote it only if the cluster has no other primary."));
	else
		ereport(WARNING,
				errmsg("discarded ring " NONCE_FORMAT ", and any commits after %X/%X with it",
					   NONCE_ARG(binding->nonce), LSN_FORMAT_ARGS(end)),
				errdetail("%sEvery standby that has replayed WAL past that point must be rewound or rebuilt.%s%s%s%s",
						  binding_is_volatile(binding) ? "" :
														 "New WAL will be on a new timeline.  ",
						  spares_logical_replication(binding) ?
							  "" :
							  "  Subscribers must be rebuilt, and so must this cluster's own subscriptions.",
						  slots[0] ? "  Check the users of these slots: " : "", slots,
						  slots[0] ? "." : ""),
				errhint(
					"Go on with this server only if the cluster has no other primary.  Promoting a standby that is past that point loses less."));
}

/* A note comes first, so that no later start can apply this ring. */
static void
discard(Binding *binding)
{
	Note loss = make_note(binding);
	char *slots;

	if (!binding_wal_stayed_here(binding))
		note_write(NOTE_DISCARD, make_note(binding));

	/* Drained WAL can end inside a record, and that position may have been handed out. */
	loss.end_of_wal = Max(binding->scan.resume_at, note_read(NOTE_LOST, 0).end_of_wal);
	note_write(NOTE_LOST, loss);
	slots = remove_what_knew_more(binding, false);
	let_go(binding);
	note_remove(NOTE_APPLIED);
	note_remove(NOTE_REPAIR);
	warn_if_broken_below(binding);
	warn_if_two_phase(binding);
	warn_if_standbys_decode(binding);
	warn_of_discard(binding, slots);
	pfree(slots);
}

/* The note comes last before the marker goes, so it means that the rest is done. */
static void
begin_repair(Binding *binding)
{
	Note note = binding->repair.magic != 0 ? binding->repair : make_note(binding);

	if (binding->repair.magic == 0)
	{
		Note written = {.nonce = binding->nonce, .end_of_wal = marker_written(binding->nonce)};

		/* The ring ends the repair if it turns up, but an old copy of it must not. */
		written.end_of_wal = Max(written.end_of_wal, marker_reached());
		note_write(NOTE_WRITTEN, written);
		pfree(remove_what_knew_more(binding, false));
	}
	if (binding->may_be_hidden)
		note.history |= NOTE_MAY_BE_HIDDEN;
	if (!binding->cluster->single_user)
		note.history &= ~NOTE_SINGLE_USER;
	else if (binding->repair.magic == 0 && binding_ring_has_vanished(binding) &&
			 !control_is_standby(binding->cluster->control))
		note.history |= NOTE_SINGLE_USER;
	note_write(NOTE_REPAIR, note);
	let_go(binding);
	note_remove(NOTE_DISCARD);
	note_remove(NOTE_LOST);
	ereport(WARNING,
			errmsg("ring " NONCE_FORMAT " was lost, so this standby is under repair by streaming",
				   NONCE_ARG(note.nonce)),
			errdetail("Its own WAL ended at %X/%X on timeline %u.  It accepts no connection and no promotion until it has caught up with %s.",
					  LSN_FORMAT_ARGS(note.end_of_wal), note.timeline,
					  note.source != SOURCE_STANDBY ? "a primary" : "its upstream"),
			errhint("If there is none, see \"Ring lost\" in nvwal's runbook."));
}

/* Say what ACTION_DISCARD would do, and change nothing. */
void
binding_preview_discard(const Binding *binding)
{
	printf("A discard would give up ring " NONCE_FORMAT ", and any commits after %X/%X with it.\n",
		   NONCE_ARG(binding->nonce), LSN_FORMAT_ARGS(end_of_wal(binding)));
	pfree(remove_what_knew_more(binding, true));
	if (!binding_wal_stayed_here(binding))
		printf(
			"New WAL would be on a new timeline.  That is for a cluster with no other primary.\n");
	warn_if_broken_below(binding);
	warn_if_two_phase(binding);
	warn_if_standbys_decode(binding);
}

static void
set_aside(Binding *binding)
{
	bool was_applied = false;

	for (int i = 0; i < binding->tail_count; i++)
		was_applied |= binding->tails[i].ring.header.nonce == binding->nonce;
	let_go(binding);
	if (!was_applied)
		ereport(WARNING,
				errmsg("nvwal did not apply ring " NONCE_FORMAT
					   ", because the data directory was restored or reset",
					   NONCE_ARG(binding->nonce)),
				errdetail("%s%s%s",
						  binding->has_backup_label ?
							  "It has a backup_label file." :
						  control_is_stopped(binding->cluster->control) ?
							  "Its control file records a clean stop." :
							  "A server without nvwal has written other WAL here.",
						  binding->ring.condition != RING_OK ? "  The ring is not within reach.  " :
															   "",
						  binding->ring.problem));
}

/* Carry out binding->action. */
void
binding_settle(Binding *binding)
{
	if (binding->action == ACTION_REFUSE)
		binding_refuse(binding, FATAL);

	/* The notes that no longer hold. */
	if (binding->repair.magic == 0)
		note_remove(NOTE_REPAIR);
	if (binding->discard.magic == 0)
		note_remove(NOTE_DISCARD);
	if (binding->applied.magic == 0)
		note_remove(NOTE_APPLIED);

	apply_tails(binding);
	if (binding->action == ACTION_APPLY)
		apply(binding);
	else if (binding->action == ACTION_DISCARD)
		discard(binding);
	else if (binding->action == ACTION_REPAIR)
		begin_repair(binding);
	else if (binding->action == ACTION_SET_ASIDE)
		set_aside(binding);
	else if (marker_exists())
		marker_remove(); /* a crash cut its removal short */
}
