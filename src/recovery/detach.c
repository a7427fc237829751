/*-------------------------------------------------------------------------
 *
 * detach.c
 *	  End a data directory's dependence on its ring.
 *
 * The marker is removed here when its ring is applied, given up or set aside.  Before that, this
 * data directory's other rings that hold WAL are renamed to orphans, since a later start would
 * refuse to pass over them.  So is the marker's own ring, unless it was applied.  A ring that is
 * spent or in use is left alone.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "recovery/control.h"
#include "recovery/recovery.h"
#include "recovery/names.h"
#include "ring/contents.h"

/* When a file was created, in nanoseconds, or 0 if that is unknown. */
static uint64
birth_time_of(const char *path)
{
	PathIdentity identity;

	return header_identify_file(path, &identity) ? identity.birth_time : 0;
}

/*
 * Did this ring come with the data directory, in a snapshot of their volume?  A snapshot keeps the
 * order in which its files were created: pg_control, then the ring, and then the marker.  A restore
 * of files creates pg_control anew, and a ring that is put beside it is newer than its marker.
 */
static bool
came_with_data_directory(const RingFile *ring)
{
	const uint64 control_file = birth_time_of("global/pg_control");
	const uint64 ring_file = birth_time_of(ring->path);

	return ringfile_shares_filesystem(ring, ".") && control_file != 0 &&
		   control_file <= ring_file && ring_file <= birth_time_of(MARKER_COPY);
}

/*
 * Ask for a ring of ours to be removed once recovery has replayed all its WAL.  That is only for
 * a snapshot's copy of the marker's ring.  Any other ring may be the one that the snapshot's
 * source needs, or that a second restore of a backup will need.
 */
void
detach_when_replayed(ClusterState *state, const RingFile *ring)
{
	if (ring->condition != RING_OK || !unused_rings_is_ours(ring) ||
		!came_with_data_directory(ring))
		return;
	if (state->marker_condition != MARKER_OK || state->marker.nonce != ring->header.nonce)
		return;
	strlcpy(state->kept.path, ring->path, sizeof(state->kept.path));
	state->kept.nonce = ring->header.nonce;
	state->kept.timeline = ring->header.timeline;
	state->kept.end = contents_is_empty(ring) ? InvalidXLogRecPtr : ring->end;
}

/*
 * If recovery passes the end of this ring, has it replayed the ring's own WAL?  Not after
 * pg_resetwal, for instance, which skips ahead on the same timeline.
 */
static bool
recovery_follows_ring(const ClusterState *state, const RingFile *ring)
{
	if (state->action == ACTION_APPLY)
		return ring->end <= state->ring.end;
	return state->action == ACTION_SET_ASIDE && state->has_backup_label && state->has_signal;
}

/*
 * Rename a ring of ours to an orphan.  After a restore, stamp it first: the restore may be tried
 * again, and then reach a ring that it could not use this time.
 */
static void
keep_as_orphan(ClusterState *state, RingFile *ring)
{
	const bool was_orphan = ringfile_is_orphan(ring);

	if (state->action == ACTION_SET_ASIDE && ring->condition == RING_OK && !was_orphan)
		ringfile_keep_for_restore(ring);
	unused_rings_set_aside(ring);
	if (!was_orphan && recovery_follows_ring(state, ring))
		detach_when_replayed(state, ring);
}

/*
 * Set aside any other rings of ours that hold WAL, and remove the marker.  Such a ring would stop a
 * later start.  It may be left from the run that a restored backup has replaced.  Or it may be a
 * snapshot's copy of the ring, if we have used the original instead.
 */
void
detach_marker(ClusterState *state)
{
	RingFile other;

	while (unused_rings_find_own(&other, cluster_directory_to_search(state->cluster),
								 state->cluster->control->system_identifier,
								 state->own ? state->nonce : 0))
	{
		keep_as_orphan(state, &other);
		ringfile_close(&other);

		/* If it could be neither renamed nor noted as spent, we would find it again for ever. */
		if (!ringfile_is_orphan(&other) && !note_is_spent(other.header.nonce))
			break;
	}
	marker_remove();
}

/* Set the ring aside if it is ours and is neither in use nor spent, and remove the marker. */
void
detach_ring(ClusterState *state)
{
	RingFile *ring = &state->ring;

	/* The ring first: without its marker it would stop the next start. */
	if (state->own && ring->condition != RING_LOCKED && !note_is_spent(ring->header.nonce))
		keep_as_orphan(state, ring);

	/*
	 * Discarding an unpatched server's ring starts no new timeline.  So if the ring turns up again,
	 * a note is needed to show that it must not be applied.
	 */
	else if (state->action == ACTION_DISCARD && state->is_unpatched && state->nonce != 0)
		note_mark_spent(state->nonce);
	detach_marker(state);
}

/* Carry out ACTION_SET_ASIDE. */
void
detach_obsolete_ring(ClusterState *state)
{
	bool was_applied = false;

	for (int i = 0; i < state->continuing_count; i++)
		was_applied |= state->continuing[i].ring.header.nonce == state->nonce;
	detach_ring(state);
	if (!was_applied)
		ereport(WARNING,
				errmsg("nvwal did not apply ring " NONCE_FORMAT
					   ", because the data directory was restored or reset",
					   NONCE_ARG(state->nonce)),
				errdetail("%s%s%s",
						  state->has_backup_label ?
							  "It has a backup_label file." :
						  control_is_stopped(state->cluster->control) ?
							  "Its control file records a clean stop." :
							  "A server without nvwal has written other WAL here.",
						  state->ring.condition != RING_OK ? "  The ring could not be used.  " : "",
						  state->ring.problem));
}
