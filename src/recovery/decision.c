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

/* An operator who names a ring of this very directory replaces the marker. */
bool
evidence_is_bound(const Evidence *e)
{
	return e->marker == MARKER_OK || (e->ring_named && e->own && e->marker != MARKER_NEWER);
}

/* The first row that matches wins. */
static Action
decide_ring(const Evidence *e)
{
	if (e->marker == MARKER_ABSENT && e->ring == RING_MISSING)
		return ACTION_START;
	/* A backup's pg_control does not say where its recovery will begin. */
	if (e->has_backup_label)
		return ACTION_SET_ASIDE;
	if (e->discard_requested)
		return ACTION_DISCARD;
	if (e->stopped_cleanly)
		return ACTION_SET_ASIDE;
	if (!evidence_is_bound(e))
		return ACTION_REFUSE;
	if (e->is_volatile && !e->ring_named && e->ring == RING_MISSING)
		return ACTION_DISCARD;
	if (e->ring != RING_OK || e->misfit)
		return ACTION_REFUSE;
	return e->own ? ACTION_APPLY : ACTION_APPLY_BORROWED;
}

Action
decide(const Evidence *evidence)
{
	Action action = decide_ring(evidence);

	if (action == ACTION_DISCARD && evidence->lacks_checkpoint)
		return ACTION_REFUSE_DISCARD;
	if (action != ACTION_REFUSE && evidence->leaves_early)
		return ACTION_REFUSE_PRIMARY;
	return action;
}
