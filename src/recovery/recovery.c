/*-------------------------------------------------------------------------
 *
 * recovery.c
 *	  Deal with the ring of the last run, before WAL recovery begins.
 *
 * After a crash, the last commits may be only in the ring, while pg_wal looks complete without
 * them.  recovery_examine() and recovery_carry_out() run before PostgreSQL reads any WAL.  They put
 * those commits in pg_wal, or else make sure that they are not lost without the operator's consent.
 * The server and pg_nvwal share this whole folder, so it uses no shared memory.  Paths are relative
 * to the data directory, which must be the working directory.
 *
 * Despite its name, this folder does not replay WAL.  Whatever needs a server, such as
 * steering replay after a lost ring, is in src/startup/, which calls this code.  The ring that
 * the server then makes for itself is in src/running/.
 *
 * The data directory keeps two kinds of record.  The marker (marker.c) exists while a ring is in
 * use, and names that ring.  A note (note.c) carries a decision across a crash, once the marker
 * is gone.  A running server writes and removes these too, through the same two files.
 *
 * The work has three steps, and only the last changes any file.
 *
 * First, evidence.c reads the marker and the notes, has search.c find the ring, and has walscan.c
 * check it against pg_wal.  That answers three questions.  Does this WAL need a ring to be
 * complete?  Is that ring here, and does it continue pg_wal?  If not, where else may its commits
 * be, and what has the operator agreed to lose?
 *
 * Second, decide.c turns the answers into an action.  It then checks that the server could run
 * after that action: a repair, for example, needs the core hook (see patches/).  A failed check is
 * called a veto, and turns the action into a refusal.  Nothing overrides the result.
 *
 * Third, the action is carried out.  A ring that continues pg_wal is copied there (apply.c).  One
 * that is lost is given up, for good or until its WAL has been streamed again (discard.c).  One
 * whose WAL a restore has replaced is set aside (detach.c).  If the start is refused, refusal.c
 * says why.  Each action orders its writes so that the next start can finish it after a crash.
 *
 * A restore with no recovery target needs no ring to be consistent, but should have every commit.
 * So it also applies the rings that continue its WAL, unless they are spent, in use or discarded.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "recovery/recovery.h"

/* Gather the evidence and decide, changing nothing.  The caller ends with recovery_close(). */
void
recovery_examine(ClusterState *state, const Cluster *cluster)
{
	Decision decision;

	evidence_gather(state, cluster);
	decision = decide(state->evidence);
	state->action = decision.action;
	state->veto = decision.veto;
}

/* Carry out the decision.  A refusal is FATAL. */
void
recovery_carry_out(ClusterState *state)
{
	if (state->action == ACTION_REFUSE)
		refusal_report(state, FATAL);

	/* evidence.c reports a note that is out of date as absent.  Remove its file now. */
	if (!state->has_repair_note)
		note_remove(NOTE_REPAIR);
	if (!state->has_discard_note)
		note_remove(NOTE_DISCARD);
	if (!state->has_applied_note)
		note_remove(NOTE_APPLIED);

	apply_continuing_rings(state);
	if (state->action == ACTION_APPLY)
		apply_ring(state);
	else if (state->action == ACTION_DISCARD)
		discard_ring(state);
	else if (state->action == ACTION_REPAIR)
		discard_begin_repair(state);
	else if (state->action == ACTION_SET_ASIDE)
		detach_obsolete_ring(state);
	else if (marker_exists())
		marker_remove(); /* ACTION_START, where a crash cut its removal short */
}

/* Close the ring files, which releases their locks. */
void
recovery_close(ClusterState *state)
{
	ringfile_close(&state->ring);
	for (int i = 0; i < state->continuing_count; i++)
		ringfile_close(&state->continuing[i].ring);
}
