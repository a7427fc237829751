/*-------------------------------------------------------------------------
 *
 * decide.c
 *	  Decide what a start does about the ring of the last run.
 *
 * These are pure functions of the Evidence, so a test can try every combination.  An action that
 * loses nothing is preferred, unless the operator has chosen another.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "recovery/decide.h"

/*
 * Has the operator consented to a discard?  It takes more consent if the commits may exist
 * elsewhere, and most if the ring itself is usable, or probably intact.
 */
static bool
may_discard(Evidence e)
{
	if (e.check == CHECK_FITS || e.check == CHECK_OUT_OF_REACH)
		return e.consent == CONSENT_FORCE;
	return e.consent >= (e.other_copy == OTHER_COPY_NONE ? CONSENT_IF_NO_OTHER_COPY : CONSENT_LOSS);
}

/*
 * Choose the action from the three questions in decide.h: is a ring required, does it continue
 * pg_wal, and if not, may its commits be given up?
 */
Action
decide_without_vetoes(Evidence e)
{
	if (e.required == REQUIRED_NO)
		return ACTION_START;
	if (e.required == REQUIRED_NO_LONGER)
		return ACTION_SET_ASIDE;
	if (may_discard(e))
		return ACTION_DISCARD;

	/*
	 * Without a marker (REQUIRED_PERHAPS), a ring that fits may not be ours.  But consent to
	 * discard it shows that the operator takes it for ours, so apply it and lose nothing.
	 */
	if (e.check == CHECK_FITS && (e.required == REQUIRED_YES || e.consent != CONSENT_NONE))
		return ACTION_APPLY;
	return e.check == CHECK_LOST && e.can_repair ? ACTION_REPAIR : ACTION_REFUSE;
}

/* After this action, must the next WAL that the node writes be on a new timeline? */
bool
decide_needs_new_timeline(Evidence e, Action action)
{
	return e.discard_is_pending || (action == ACTION_DISCARD && !e.wal_stayed_here);
}

/* Does the decision depend on where the WAL ends?  It takes a scan to find that out. */
bool
decide_needs_end_of_wal(Evidence e)
{
	const Action action = decide_without_vetoes(e);

	return e.search == SEARCH_OK && action != ACTION_REFUSE &&
		   (decide_gives_up_ring(action) || e.leaves_standby_mode);
}

/* The first reason why the node could not go on from this action. */
static Veto
find_veto(Evidence e, Action action)
{
	const bool needs_new_timeline = decide_needs_new_timeline(e, action);

	if (e.search == SEARCH_RINGS_DISAGREE)
		return VETO_RINGS_DISAGREE;
	if (e.search == SEARCH_INCOMPLETE)
		return VETO_SEARCH_INCOMPLETE;
	if (action == ACTION_REFUSE)
		return VETO_NONE;
	if (decide_gives_up_ring(action) && e.wal_lacks_checkpoint)
		return VETO_LACKS_CHECKPOINT;

	/*
	 * A standby that an older nvwal ran can have data pages ahead of its pg_wal once its ring
	 * is lost.  Core keeps it from being promoted before minRecoveryPoint, but not from being
	 * started as a primary.
	 */
	if (e.leaves_standby_mode && e.wal_is_behind_data)
		return VETO_LEAVES_EARLY;
	if (e.lacks_hook && (action == ACTION_REPAIR || needs_new_timeline))
		return VETO_NEEDS_HOOK;

	/*
	 * A node under repair waits for a primary, and does not look for its ring again.  If a whole
	 * cluster started before its devices were mounted, every node would wait for ever.
	 */
	if (e.device_is_absent && action == ACTION_REPAIR)
		return VETO_DEVICE_ABSENT;
	if (e.single_user_would_write && needs_new_timeline)
		return VETO_SINGLE_USER;
	return VETO_NONE;
}

Decision
decide(Evidence e)
{
	const Action action = decide_without_vetoes(e);
	const Veto veto = find_veto(e, action);

	return (Decision){veto == VETO_NONE ? action : ACTION_REFUSE, veto};
}
