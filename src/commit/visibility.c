/*-------------------------------------------------------------------------
 *
 * visibility.c
 *	  Decide who may see WAL that is only in the ring.
 *
 * If the ring is lost, new WAL takes the positions of the WAL that only the ring held.  Whoever
 * has stored such a position, or passed that WAL on, is then wrong and may never find out.  So
 * undrained WAL is shown only to those that are known to be safe with it:
 *
 * - a physical standby, since it can be rewound;
 * - the WAL summarizer, since a discard removes its files;
 * - a client's session, unless it may be feeding or applying logical replication.
 *
 * Everyone else waits for a drain, and so sees only what is in pg_wal.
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
 * With wal_level = logical, its standby may be decoding for subscribers, and those cannot be
 * rewound.  A synchronous standby has to get the WAL at once all the same.  The marker first
 * records that it does, so that a discard needs --accept-loss and warns of those subscribers.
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
 * The same for any other process.  While a logical slot exists, no session may, because a
 * change-capture program may store what any session gets from pg_current_wal_lsn().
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
 * Return the end of the durable WAL, for GetFlushRecPtr() and GetXLogWriteRecPtr().  Their
 * callers expect it to cover every commit, so one that may not see the ring waits for a drain.
 * No caller in core is in a critical section, or holds a lock that writing WAL needs.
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
	 * Read "persisted" before the flag that says what the marker has recorded.  Otherwise we
	 * could pair a new activation's position with the previous activation's flag.
	 */
	pg_read_barrier();
	needed = Max(needed, persisted);
	if (needed <= drained || may_see_undrained(persisted))
		return persisted;
	drain_request_wait(needed);
	return needed;
}
