/*-------------------------------------------------------------------------
 *
 * apply.c
 *	  Apply a ring: put its WAL in pg_wal, where recovery will find it.
 *
 * The marker goes only once that WAL is synced, so after a crash the ring is simply applied
 * again.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "recovery/recovery.h"
#include "ring/contents.h"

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

/* Carry out ACTION_APPLY. */
void
apply_ring(ClusterState *state)
{
	RingFile *ring = &state->ring;
	bool retired;

	copy_wal_from_ring(ring, state->cluster->control->checkPointCopy.redo,
					   state->cluster->archiving);

	/*
	 * If the scan skipped part of pg_wal, damage there would end crash recovery before the ring's
	 * commits.  Record how far recovery has to get, so that startup/repair.c can check it.
	 */
	if (state->scan.skipped && !state->has_signal)
		note_write(NOTE_APPLIED, state_as_note(state));
	note_remove(NOTE_REPAIR);

	/*
	 * This ring must never be applied again, since new WAL may reuse its last positions.  So if
	 * it belongs to this data directory, empty it before the marker goes.  If that fails, record
	 * that it is to be ignored.
	 */
	retired = state->own && contents_make_empty(ring);
	if (state->own && !retired)
		unused_rings_ignore(ring);
	detach_marker(state);
	if (retired)
		(void) ringfile_remove(ring);

	if (state->has_backup_label)
		ereport(WARNING, errmsg("nvwal applied the ring although there is a backup_label file"),
				errdetail(
					"The ring continues the WAL of this data directory, so the label may be a backup script's leftover."),
				errhint(
					"To restore a backup without the commits that came after it, restore it with recovery.signal and a recovery target."));
	ring->start = Min(ring->start, ring->end);
	report_restored(ring,
					state->own ?
						NULL :
						psprintf("The file stays, because it belongs to data directory \"%s\".",
								 ring->header.owner.path));
}

/*
 * Apply the rings whose WAL continues that of a restored backup.  Their files stay as they are
 * until recovery has ended, because a restore that fails needs them again.
 */
void
apply_continuing_rings(ClusterState *state)
{
	for (int i = 0; i < state->continuing_count; i++)
	{
		RingFile *ring = &state->continuing[i].ring;
		XLogRecPtr from = Max(state->continuing[i].from,
							  state->cluster->control->checkPointCopy.redo);

		/* Pass archiving = true: no server saw these segments complete, so none archived them. */
		copy_wal_from_ring(ring, from, true);

		/* Keep a later start from taking this for a ring that it still needs. */
		if (unused_rings_is_ours(ring) && !ringfile_is_orphan(ring))
			note_mark_spent(ring->header.nonce);
		detach_when_replayed(state, ring);
		ring->start = Max(ring->start, from);
		report_restored(ring, "It continues the WAL of this restore.");
	}
}
