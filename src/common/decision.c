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

#include "common/decision.h"

/* The first row that matches wins. */
Action
decide(const Evidence *evidence)
{
	if (evidence->marker == MARKER_ABSENT && evidence->ring == RING_MISSING)
		return ACTION_START;
	if (evidence->discard_requested)
		return ACTION_DISCARD;
	if (evidence->restored)
		return ACTION_SET_ASIDE;
	if (evidence->marker != MARKER_OK)
		return ACTION_REFUSE;
	if (evidence->is_volatile && evidence->ring == RING_MISSING)
		return ACTION_DISCARD;
	if (evidence->ring != RING_OK || !evidence->fits_wal)
		return ACTION_REFUSE;
	return evidence->own ? ACTION_APPLY : ACTION_APPLY_BORROWED;
}
