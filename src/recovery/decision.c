/*-------------------------------------------------------------------------
 *
 * decision.c
 *	  What to do about a ring when a cluster starts.
 *
 * A pure function.  docs/design.md has the same table, with the reasons.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "recovery/decision.h"

/* An operator who names a ring replaces a marker that is missing or damaged. */
bool
evidence_is_bound(const Evidence *e)
{
	return e->marker == MARKER_OK || (e->ring_named && e->marker != MARKER_NEWER);
}

/* It is probably intact, but not ours to read just now. */
static bool
ring_is_out_of_reach(const Evidence *e)
{
	return e->marker == MARKER_NEWER || e->ring == RING_DENIED || e->ring == RING_NEWER;
}

static bool
ring_is_lost(const Evidence *e)
{
	return !ring_is_out_of_reach(e) && !e->ring_named &&
		   (e->ring == RING_OK ? e->misfit && !e->broken_below : e->ring != RING_LOCKED);
}

/* The first row that matches wins. */
static Action
decide_ring(const Evidence *e)
{
	const bool fits = e->ring == RING_OK && !e->misfit && e->marker != MARKER_NEWER;
	const Action apply = e->own ? ACTION_APPLY : ACTION_APPLY_BORROWED;

	if (e->marker == MARKER_ABSENT && e->ring == RING_MISSING)
		return e->discard_requested && (e->repairing || e->applied) ? ACTION_DISCARD : ACTION_START;
	if (fits && e->repairs_this_ring && !e->discard_forced)
		return apply;

	/* A restore.  But a backup script can leave its label in the live directory. */
	if (e->stopped_cleanly && !e->repairing)
		return ACTION_SET_ASIDE;
	if (e->has_backup_label && (e->has_signal || !(fits || e->marker_is_original)))
		return ACTION_SET_ASIDE;

	if (e->discard_requested && (e->discard_forced || !(fits || ring_is_out_of_reach(e))))
		return ACTION_DISCARD;
	if (fits && (evidence_is_bound(e) || e->has_backup_label || e->discard_requested))
		return apply;
	if (e->marker == MARKER_OK && e->is_volatile && e->ring == RING_MISSING && !e->ring_named)
		return ACTION_DISCARD;
	if (e->can_stream && ring_is_lost(e))
		return ACTION_REPAIR;
	return ACTION_REFUSE;
}

/* Will the next WAL that this node writes need a new timeline? */
bool
action_leaves_fork(const Evidence *e, Action action)
{
	return e->discarded || (action == ACTION_DISCARD && !e->is_volatile);
}

Action
decide(const Evidence *e)
{
	Action action = decide_ring(e);

	if (action == ACTION_REFUSE)
		return action;

	/* Only a discard, or the lost ring itself, ends a repair without streaming. */
	if (e->repairing && action != ACTION_DISCARD &&
		!(action_applies(action) && e->repairs_this_ring))
		action = ACTION_REPAIR;

	if (action == ACTION_REPAIR && !e->can_stream)
		return ACTION_REFUSE_UNREPAIRED;
	if ((action == ACTION_DISCARD || action == ACTION_REPAIR) && e->lacks_checkpoint)
		return ACTION_REFUSE_DISCARD;
	if (e->leaves_early)
		return ACTION_REFUSE_PRIMARY;

	/* Otherwise single-user mode only marks the cluster as stopped, for pg_rewind. */
	if (e->single_user && action_leaves_fork(e, action) &&
		(!e->settled_primary || e->has_backup_label))
		return ACTION_REFUSE_SINGLE_USER;
	return action;
}
