/*-------------------------------------------------------------------------
 *
 * settle.c
 *	  Carry out what was decided about a ring.
 *
 * The order of the steps leaves a cluster that starts after a crash at any of them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "recovery/discard.h"
#include "recovery/leftovers.h"
#include "recovery/refusal.h"
#include "recovery/restore.h"
#include "recovery/settle.h"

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

	for (;;)
	{
		leftovers_find_own(&other, binding->cluster->ring_directory,
						   binding->cluster->control->system_identifier, binding->nonce);
		if (other.fd < 0)
			break;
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
			errmsg("nvwal restored " UINT64_FORMAT
				   " bytes of WAL, from %X/%X to %X/%X, out of ring file \"%s\"",
				   ring->end - ring->start, LSN_FORMAT_ARGS(ring->start),
				   LSN_FORMAT_ARGS(ring->end), ring->path),
			binding->action == ACTION_APPLY ?
				0 :
				errdetail("The file stays, because it belongs to data directory \"%s\".",
						  ring->header.owner.path));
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

static void
warn_of_discard(const Binding *binding, XLogRecPtr end_of_wal, const char *slots)
{
	if (binding->evidence.is_volatile && binding->ring.condition == RING_MISSING)
		ereport(WARNING,
				errmsg("volatile ring file \"%s\" is gone, and any commits after %X/%X with it",
					   binding->ring.path, LSN_FORMAT_ARGS(end_of_wal)),
				marker_from_this_boot(&binding->marker) ?
					errdetail(
						"The machine has not rebooted: the file was deleted, or its tmpfs was replaced.") :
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
						  slots[0] ? "  Check the users of these slots: " : "", slots,
						  slots[0] ? "." : ""),
				errhint(
					"Promoting a standby that is past that point loses less than going on with this server."));
}

static void
discard(Binding *binding)
{
	const ControlFileData *control = binding->cluster->control;
	char *slots;

	/* A volatile ring is shown to nobody, and a standby gets the same WAL again. */
	slots = discard_beyond(binding->scan.resume_at, !binding->evidence.is_volatile &&
														control->state != DB_IN_ARCHIVE_RECOVERY);
	let_go(binding);
	warn_of_discard(binding, binding->scan.resume_at, slots);
	pfree(slots);
}

/* Carry out binding->action. */
void
binding_settle(Binding *binding)
{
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
					errmsg("nvwal did not apply ring " NONCE_FORMAT
						   ", because the data directory was restored or reset",
						   NONCE_ARG(binding->nonce)),
					binding->evidence.has_backup_label ?
						errdetail("It has a backup_label file.") :
						errdetail("Its control file records a clean stop."));
			break;
		case ACTION_DISCARD:
			discard(binding);
			break;
		case ACTION_REFUSE:
		case ACTION_REFUSE_DISCARD:
		case ACTION_REFUSE_PRIMARY:
			binding_refuse(binding, FATAL);
			break;
	}
}
