/*-------------------------------------------------------------------------
 *
 * commit.c
 *	  Make a commit durable in the ring.
 *
 * A commit takes two steps here.  With the core hook, core calls both.  On an unpatched server,
 * unpatched/callbacks.c calls commit_fallback_reason() and commit_persist().
 *
 * commit_accept() runs in place of XLogFlush(), while the commit still delays checkpoints.  It
 * decides whether the ring can take the commit.  If not, it flushes pg_wal, and counts the reason
 * as a fallback.  If so, core treats the commit as asynchronous, which keeps data pages, hint
 * bits and pg_xact from getting ahead of pg_wal.
 *
 * commit_persist() runs in place of SyncRepWaitForLSN().  It writes the WAL to the ring, or
 * flushes pg_wal if that fails, and then waits for synchronous standbys.  The commit is not
 * visible yet, but no longer delays checkpoints.  So one that is stuck on the ring's device holds
 * up no checkpoint.  PREPARE TRANSACTION is the exception: it persists inside EndPrepare(), while
 * it still delays checkpoints.
 *
 * Both steps work in a critical section, except for the wait for standbys: they must not allocate
 * memory or raise an ERROR.
 *
 * The rest of this folder deals with WAL that is not in pg_wal yet.  visibility.c decides who may
 * see that WAL, and read_wal.c reads it for them.  statements.c drains it before statements that
 * need it in pg_wal.  logical.c and row_locks.c keep track of logical replication and of prepared
 * transactions, for the decisions here and in visibility.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "commit/commit.h"
#include "commit/internal.h"
#include "port/server.h"
#include "port/timer.h"
#include "replication/syncrep.h"
#include "running/running.h"
#include "settings/settings.h"
#include "stats/stats.h"
#include "utils/wait_event.h"

void
commit_share(void)
{
	row_locks_share();
	logical_share();
}

/*
 * Wake the walsenders, now that there is more durable WAL.  We look for waiting ones without a
 * lock, or every commit would dirty more cache lines.  Advancing "persisted" was a full barrier,
 * so either we see a walsender waiting, or it sees the new position.
 */
static void
wake_walsenders(void)
{
	if (max_wal_senders > 0 && server->has_hook)
		compat_wake_walsenders();
}

/* Return the fallback reason to count while the ring is disabled or not active. */
static Fallback
inactive_ring_reason(void)
{
	RingState state = ring_state();

	if (!settings.enabled)
		return FALLBACK_DISABLED;
	if (state == STATE_NO_RING)
		return FALLBACK_NO_RING;
	if (health_write_fault() == STATE_DEVICE_FAILED)
		return FALLBACK_DEVICE_FAILED;
	if (state >= STATE_STOPPED || page_images_missing_reason(true) != NULL)
		return FALLBACK_RING_INACTIVE;
	if (health_is_stalled())
		return FALLBACK_DEVICE_STALLED;
	if (medium_needs_standby(settings.medium) && !sync_standbys_are_streaming())
		return FALLBACK_NO_SYNCHRONOUS_STANDBY;
	return FALLBACK_RING_INACTIVE;
}

/*
 * May a commit that waits for synchronous standbys use the ring?  Only if they are sent undrained
 * WAL.  Otherwise the commit has to wait for a drain anyway, and the ring would only add a write.
 * No such WAL is sent by an unpatched server, on medium volatile, or to a logical subscriber.
 *
 * As a side effect, this records in the marker that standbys may have undrained WAL.  If that
 * fails, the answer is no.
 */
static bool
allow_ring_for_standby_wait(void)
{
	return server->has_hook && settings.medium->audience != AUDIENCE_NOBODY &&
		   !sync_standbys_are_all_logical() && lifecycle_record_standby_wait();
}

/*
 * Return why the ring cannot take this session's commit just now, or FALLBACK_NONE if it can.
 *
 * This has side effects, so call it once per commit.  See allow_ring_for_standby_wait() and
 * logical_test_and_clear_confirmed().
 */
Fallback
commit_fallback_reason(void)
{
	const Medium *medium = settings.medium;

	if (!settings.enabled || !ring_is_active())
		return inactive_ring_reason();
	if (!settings.use_ring)
		return FALLBACK_USE_RING_OFF;
	if ((sync_standbys_are_awaited() && !allow_ring_for_standby_wait()) ||
		(ring_is_on_disk() && logical_test_and_clear_confirmed()))
		return FALLBACK_WAITS_FOR_STANDBY;
	if (medium_needs_standby(medium) && !sync_standbys_are_awaited())
		return FALLBACK_LOCAL_COMMIT;
	if (health_is_stalled())
		return FALLBACK_DEVICE_STALLED;
	return drain_age_is_over_limit() ? FALLBACK_DRAIN_TOO_SLOW : FALLBACK_NONE;
}

/*
 * Have the writer persist the WAL before "upto".  Returns FALLBACK_NONE if it did, and otherwise
 * the reason why the caller must flush pg_wal.
 */
static Fallback
write_to_ring(XLogRecPtr upto)
{
	instr_time start = timer_start();
	uint64 bytes = 0;
	RingOutcome outcome = nvwal_ring.writer->commit(&nvwal_ring, upto, &bytes);

	pgstat_report_wait_end();
	stats_add(STAT_PERSIST_BYTES, bytes);
	stats_add_time(STAT_PERSIST_TIME, start);
	if (outcome == RING_FULL)
	{
		stats_add(STAT_RING_FULL, 1);
		return FALLBACK_RING_FULL;
	}
	if (outcome == RING_STALLED)
	{
		(void) health_is_stalled(); /* logs the stall */
		return FALLBACK_DEVICE_STALLED;
	}
	if (outcome == RING_DECLINED)
	{
		/*
		 * If a write has failed, deactivate the ring now, which drains it.  The WAL buffers may
		 * hold the only good copy of commits that were already acknowledged.
		 */
		lifecycle_handle_failed_write();
		return ring_is_active() ? FALLBACK_TOO_LARGE : inactive_ring_reason();
	}
	wake_walsenders();
	if (nvwal_ring.writer->prepare != NULL)
		nvwal_ring.writer->prepare(&nvwal_ring, upto);
	return FALLBACK_NONE;
}

/*
 * Return why a PREPARE TRANSACTION or COMMIT PREPARED cannot use the ring, or FALLBACK_NONE.
 * "reason" is the result for an ordinary commit.  For a PREPARE, this also records whether the
 * transaction has locked rows.
 */
static Fallback
find_two_phase_obstacle(TransactionId xid, Fallback reason)
{
	bool is_prepare = xid == GetTopTransactionIdIfAny();

	if (is_prepare)
		row_locks_record_prepare(xid);
	if (reason != FALLBACK_NONE)
		return reason;

	/*
	 * Two-phase commits do not use the ring on medium volatile or replicated, nor if a lost ring
	 * would be discarded automatically.  Nor do those of an apply worker, because it confirms
	 * them to its publisher without asking how far the WAL is flushed.
	 */
	if (!settings.medium->takes_two_phase || settings.on_lost_ring == LOST_RING_DISCARD ||
		logical_may_be_applying())
		return FALLBACK_TWO_PHASE;
	return is_prepare || row_locks_known_absent(xid) ? FALLBACK_NONE : FALLBACK_ROW_LOCKS;
}

/*
 * Flush pg_wal, and count a fallback.  "began" is when the commit started to wait, or 0 for now.
 * Core would flush for a declined commit too, but then we could not time the wait.
 */
static void
flush_pg_wal_instead(XLogRecPtr upto, Fallback reason, uint64 began)
{
	if (began == 0)
		began = timer_now();
	XLogFlush(upto);
	stats_count_commit(reason, began);
}

/*
 * The hook's "accept_commit": return true if the commit that ends at "upto" will use the ring.
 * Otherwise flush pg_wal, and return false.
 *
 * "prepared" is the XID of a PREPARE TRANSACTION or COMMIT PREPARED, and is otherwise invalid.
 * Core sets "must_flush" for a commit that has to be in pg_wal, such as one that deletes files.
 */
bool
commit_accept(XLogRecPtr upto, TransactionId prepared, bool must_flush)
{
	Fallback reason = must_flush ? FALLBACK_CHANGES_FILES : commit_fallback_reason();

	logical_remember_own_commit(upto);
	if (TransactionIdIsValid(prepared))
		reason = find_two_phase_obstacle(prepared, reason);
	if (reason != FALLBACK_NONE)
		flush_pg_wal_instead(upto, reason, 0);
	return reason == FALLBACK_NONE;
}

/*
 * On medium replicated, wait for a standby to flush a commit that is in the ring, since only then
 * is the commit safe.  If the wait ends in any other way, as when it is cancelled, flush pg_wal
 * before anybody can see the commit.
 */
static void
wait_for_standby_copy(XLogRecPtr upto, uint64 began)
{
	sync_standbys_require_flush(true);
	SyncRepWaitForLSN(upto, true);
	sync_standbys_require_flush(false);
	if (sync_standbys_have_flushed(upto))
		stats_count_commit(FALLBACK_NONE, began);
	else
		flush_pg_wal_instead(upto, FALLBACK_NOT_ACKNOWLEDGED, began);
}

/*
 * The hook's "persist": make an accepted commit durable, and wait for standbys if asked to.  The
 * ring may have been given up since it was accepted, in which case this flushes pg_wal.
 */
void
commit_persist(XLogRecPtr upto, bool wait_for_standbys)
{
	const bool needs_standby = medium_needs_standby(settings.medium);
	const uint64 began = stats_begin_wait(ring_is_on_disk() || needs_standby);
	Fallback reason;

	START_CRIT_SECTION();
	if (ring_is_on_disk() && server->has_hook)
		logical_announce_commit(upto);
	reason = write_to_ring(upto);
	if (reason != FALLBACK_NONE)
		flush_pg_wal_instead(upto, reason, began);
	else if (!needs_standby)
		stats_count_commit(FALLBACK_NONE, began);
	END_CRIT_SECTION();

	/*
	 * The first branch need not test "wait_for_standbys".  That is false only for PREPARE
	 * TRANSACTION, which never uses the ring on medium replicated.
	 */
	if (reason == FALLBACK_NONE && needs_standby)
		wait_for_standby_copy(upto, began);
	else if (wait_for_standbys)
		SyncRepWaitForLSN(upto, true);
}
