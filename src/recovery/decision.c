/*-------------------------------------------------------------------------
 *
 * decision.c
 *	  What to do about a ring when a cluster starts.
 *
 * A pure function of the answers that evidence.c gives.  The way that loses nothing comes
 * first, unless the operator has chosen another.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "recovery/decision.h"

static bool
may_discard(Evidence e)
{
	if (e.fate == FATE_FITS || e.fate == FATE_OUT_OF_REACH)
		return e.consent == CONSENT_FORCE;
	return e.consent >= (e.elsewhere == ELSEWHERE_NOWHERE ? CONSENT_IF_NOWHERE : CONSENT_LOSS);
}

Action
decide(Evidence e)
{
	if (e.debt == DEBT_NONE)
		return ACTION_START;
	if (e.debt == DEBT_VOID)
		return ACTION_SET_ASIDE;
	if (may_discard(e))
		return ACTION_DISCARD;

	/* An operator who would give an unclaimed ring up has said that it is ours. */
	if (e.fate == FATE_FITS && (e.debt == DEBT_RING || e.consent != CONSENT_NONE))
		return ACTION_APPLY;
	return e.fate == FATE_LOST && e.can_repair ? ACTION_REPAIR : ACTION_REFUSE;
}
