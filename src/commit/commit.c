/*-------------------------------------------------------------------------
 *
 * commit.c
 *	  Make a commit durable in the ring.
 *
 * That takes two steps.  commit_accept() decides whether the ring can take the commit, while
 * checkpoints still wait for it.  commit_persist() writes to the ring once they no longer do,
 * so that a commit that is stuck at the device holds up no checkpoint.
 *
 * Both work in a critical section: no allocation, and no ERROR.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "commit/commit.h"
#include "commit/logical.h"
#include "commit/row_locks.h"
#include "lifecycle/lifecycle.h"
#include "live/live.h"
#include "port/server.h"
#include "port/timer.h"
#include "replication/syncrep.h"
#include "settings/settings.h"
#include "stats/stats.h"
#include "utils/wait_event.h"

void
commit_share(void)
{
	rowlocks_share();
	logical_share();
}

/*
 * This looks for walsenders without a lock, or every commit would write more
 * cache lines.  Raising Persist was the barrier that it needs.
 */
static void
wake_walsenders(void)
{
	if (max_wal_senders > 0 && server->has_hook)
		compat_wake_walsenders();
}

static Fallback
why_inactive(void)
{
	RingState state = ring_state();

	if (!settings.enabled)
		return FALLBACK_DISABLED;
	if (state == STATE_NO_RING)
		return FALLBACK_NO_RING;
	if (health_write_fault() == STATE_DEVICE_FAILED)
		return FALLBACK_DEVICE_FAILED;
	if (state >= STATE_STOPPED || hints_obstacle(true) != NULL)
		return FALLBACK_RING_INACTIVE;
	if (health_is_stalled())
		return FALLBACK_DEVICE_STALLED;
	if (medium_needs_standby(settings.medium) && !syncrep_is_streaming())
		return FALLBACK_NO_SYNCHRONOUS_STANDBY;
	return FALLBACK_RING_INACTIVE;
}

/* If those that a commit waits for get only drained WAL, the ring would be one write more. */
static bool
may_wait_for_standbys(void)
{
	return server->has_hook && settings.medium->audience != AUDIENCE_NOBODY &&
		   !syncrep_has_only_subscribers() && lifecycle_note_waiting();
}

/* Why the ring cannot take a commit of this session just now, or FALLBACK_NONE. */
Fallback
commit_find_obstacle(void)
{
	const Medium *medium = settings.medium;

	if (!settings.enabled || !ring_is_active())
		return why_inactive();
	if (!settings.use_ring)
		return FALLBACK_USE_RING_OFF;
	if ((syncrep_is_expected() && !may_wait_for_standbys()) ||
		(ring_is_on_disk() && logical_worker_would_drain()))
		return FALLBACK_WAITS_FOR_STANDBY;
	if (medium_needs_standby(medium) && !syncrep_is_expected())
		return FALLBACK_LOCAL_COMMIT;
	if (health_is_stalled())
		return FALLBACK_DEVICE_STALLED;
	return drain_age_is_over_limit() ? FALLBACK_DRAIN_TOO_SLOW : FALLBACK_NONE;
}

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
		(void) health_is_stalled(); /* for the log */
		return FALLBACK_DEVICE_STALLED;
	}
	if (outcome == RING_DECLINED)
	{
		/* At once: until the drain, acknowledged commits may be only in memory. */
		lifecycle_note_failed_write();
		return ring_is_active() ? FALLBACK_TOO_LARGE : why_inactive();
	}
	wake_walsenders();
	if (nvwal_ring.writer->prepare != NULL)
		nvwal_ring.writer->prepare(&nvwal_ring, upto);
	return FALLBACK_NONE;
}

static Fallback
find_two_phase_obstacle(TransactionId xid, Fallback reason)
{
	bool is_prepare = xid == GetTopTransactionIdIfAny();

	if (is_prepare)
		rowlocks_prepare(xid);
	if (reason != FALLBACK_NONE)
		return reason;

	/* An apply worker confirms these records without asking how far the WAL is flushed. */
	if (!settings.medium->takes_two_phase || settings.on_lost_ring == LOST_RING_DISCARD ||
		logical_may_be_applying())
		return FALLBACK_TWO_PHASE;
	return is_prepare || rowlocks_are_ruled_out(xid) ? FALLBACK_NONE : FALLBACK_ROW_LOCKS;
}

/* Core would flush too, but then nobody would know how long it took. */
static void
fall_back(XLogRecPtr upto, Fallback reason, uint64 began)
{
	if (began == 0)
		began = timer_now();
	XLogFlush(upto);
	stats_count_commit(reason, began);
}

/* Returns false if the commit does not use the ring.  It is then in pg_wal. */
bool
commit_accept(XLogRecPtr upto, TransactionId prepared, bool must_flush)
{
	Fallback reason = must_flush ? FALLBACK_CHANGES_FILES : commit_find_obstacle();

	logical_note_own_commit(upto);
	if (TransactionIdIsValid(prepared))
		reason = find_two_phase_obstacle(prepared, reason);
	if (reason != FALLBACK_NONE)
		fall_back(upto, reason, 0);
	return reason == FALLBACK_NONE;
}

/*
 * The commit is in a ring in memory, and so is safe only once a standby has it too.  If the
 * wait ends in any other way, the commit has to go to pg_wal before anybody sees it.
 */
static void
wait_for_standby_copy(XLogRecPtr upto, uint64 began)
{
	syncrep_wait_for_flush(true);
	SyncRepWaitForLSN(upto, true);
	syncrep_wait_for_flush(false);
	if (syncrep_has(upto))
		stats_count_commit(FALLBACK_NONE, began);
	else
		fall_back(upto, FALLBACK_NOT_ACKNOWLEDGED, began);
}

/* Make an accepted commit durable.  The ring may have been given up since it was accepted. */
void
commit_persist(XLogRecPtr upto, bool wait_for_standbys)
{
	const bool needs_standby = medium_needs_standby(settings.medium);
	const uint64 began = stats_begin_wait(ring_is_on_disk() || needs_standby);
	Fallback reason;

	START_CRIT_SECTION();
	if (ring_is_on_disk() && server->has_hook)
		logical_announce(upto);
	reason = write_to_ring(upto);
	if (reason != FALLBACK_NONE)
		fall_back(upto, reason, began);
	else if (!needs_standby)
		stats_count_commit(FALLBACK_NONE, began);
	END_CRIT_SECTION();

	/* Only PREPARE TRANSACTION does not wait here, and a ring in memory never accepts that. */
	if (reason == FALLBACK_NONE && needs_standby)
		wait_for_standby_copy(upto, began);
	else if (wait_for_standbys)
		SyncRepWaitForLSN(upto, true);
}
