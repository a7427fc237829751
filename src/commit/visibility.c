/*-------------------------------------------------------------------------
 *
 * visibility.c
 *	  Decide who may see WAL that is only in the ring.
 *
 * If the ring is lost, new WAL takes the positions of the WAL that only the ring held.  Whoever
 * has stored such a position, or passed that WAL on, is then wrong and may never find out.  So a
 * primary shows undrained WAL only to those that are known to be safe with it:
 *
 * - a physical standby, since it can be rewound (but see standby_may_see_undrained());
 * - the WAL summarizer, since a discard removes its files;
 * - a client's session, unless it may be feeding or applying logical replication.
 *
 * The medium can narrow that list.  On volatile, nobody is shown undrained WAL.  On replicated,
 * only physical standbys are, until the synchronous standbys have flushed it.
 *
 * Everyone else sees only what is in pg_wal.  They wait for a drain first, except for an apply
 * worker that commits asynchronously: see logical_begin_confirming().
 *
 * A standby shows all its WAL, since the primary has it too.  Without the hook this file is not
 * used, and core reports only what is in pg_wal.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commit/commit.h"
#include "commit/internal.h"
#include "port/compat.h"
#include "running/running.h"
#include "settings/settings.h"
#include "tcop/pquery.h"

/*
 * May this physical walsender send undrained WAL?
 *
 * With wal_level = logical, its standby may be decoding for subscribers, which cannot be rewound.
 * So at that level, only a synchronous standby is sent such WAL, because commits wait for it.  We
 * first record that in the marker, so that a discard needs --accept-loss and warns of the
 * subscribers.
 */
static bool
standby_may_see_undrained(void)
{
	return !XLogLogicalInfoActive() ||
		   (MyWalSnd->sync_standby_priority > 0 && lifecycle_record_standby_wait());
}

/* COMMIT PREPARED asks for the position only to read its transaction's PREPARE record. */
static bool
is_commit_prepared(void)
{
	return ActivePortal != NULL && ActivePortal->commandTag == CMDTAG_COMMIT_PREPARED;
}

/*
 * May this process, which is not a physical walsender, be told of undrained WAL?  While a logical
 * slot exists, a client's session may not, because a change-capture program may store what any
 * session gets from pg_current_wal_lsn().
 */
static bool
process_may_see_undrained(void)
{
	if (MyBackendType != B_BACKEND)
		return AmWalSummarizerProcess();
	return is_commit_prepared() || (!logical_may_be_applying() && !logical_slot_exists());
}

/* May this process be told of the undrained WAL before "persisted"? */
static bool
may_see_undrained(XLogRecPtr persisted)
{
	if (settings.medium->audience == AUDIENCE_NOBODY)
		return false;
	if (am_walsender && !am_db_walsender)
		return standby_may_see_undrained();
	return process_may_see_undrained() &&
		   (!medium_needs_standby(settings.medium) || sync_standbys_have_flushed(persisted));
}

/*
 * The hook's "persisted": return the end of the durable WAL that this process may be told of.
 * GetFlushRecPtr() and GetXLogWriteRecPtr() return the greater of this and their own position.
 *
 * Their callers expect the result to cover every commit.  So a process that may not see undrained
 * WAL waits for a drain here.  That is safe, because no caller in core is in a critical section,
 * or holds a lock that writing WAL needs.
 */
XLogRecPtr
visibility_durable_lsn(void)
{
	XLogRecPtr persisted = pg_atomic_read_u64(&nvwal_shared->positions.persisted);
	XLogRecPtr drained = pg_atomic_read_u64(&nvwal_shared->positions.drained);
	XLogRecPtr needed = logical_announced_lsn();

	/* On a standby, the ring's WAL is safe to show, because the primary has it too. */
	if (RecoveryInProgress())
		return persisted;

	/* Returning 0 makes core report its own position, which covers only pg_wal. */
	if (!is_commit_prepared() && logical_begin_confirming())
		return InvalidXLogRecPtr;

	/*
	 * Read "persisted" before lifecycle_record_standby_wait() reads marker_says_waited.
	 * Otherwise we could pair a new activation's position with the previous activation's flag.
	 */
	pg_read_barrier();
	needed = Max(needed, persisted);
	if (needed <= drained || may_see_undrained(persisted))
		return persisted;
	drain_request_wait(needed);
	return needed;
}
