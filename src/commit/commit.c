/*-------------------------------------------------------------------------
 *
 * commit.c
 *	  Make a commit durable in the ring.
 *
 * A commit runs this in a critical section: no allocation, and no ERROR.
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
#include "port/timer.h"
#include "replication/logicalworker.h"
#include "settings/settings.h"
#include "stats/stats.h"
#include "utils/wait_event.h"

/* The end of the last commit that core offered us. */
static XLogRecPtr offered;

/* Since when a commit has been waiting for the standby that its ring counts on, or 0. */
static uint64 waiting_since;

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
	if (max_wal_senders > 0)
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
	if (ring_error(&nvwal_ring) != 0)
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
	return settings.medium->audience != AUDIENCE_NOBODY && !syncrep_has_only_subscribers() &&
		   lifecycle_note_waiting();
}

static Fallback
find_obstacle(void)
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
	return health_is_stalled() ? FALLBACK_DEVICE_STALLED : FALLBACK_NONE;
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
		if (ring_error(&nvwal_ring) != 0)
			lifecycle_deactivate(STATE_DEVICE_FAILED);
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
		IsLogicalWorker())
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

bool
commit_persist(XLogRecPtr upto, TransactionId prepared, bool must_flush)
{
	Fallback reason = must_flush ? FALLBACK_CHANGES_FILES : find_obstacle();
	uint64 began = 0;

	offered = upto;
	if (TransactionIdIsValid(prepared))
		reason = find_two_phase_obstacle(prepared, reason);
	if (reason == FALLBACK_NONE)
	{
		began = stats_begin_wait(ring_is_on_disk() || medium_needs_standby(settings.medium));
		if (ring_is_on_disk())
			logical_announce(upto);
		reason = write_to_ring(upto);
	}

	if (reason != FALLBACK_NONE)
		fall_back(upto, reason, began);
	else if (!medium_needs_standby(settings.medium))
		stats_count_commit(FALLBACK_NONE, began);
	else
	{
		waiting_since = began;
		syncrep_wait_for_flush(true);
	}
	return reason == FALLBACK_NONE;
}

/*
 * The wait for standbys is over, in whatever way, and nobody can see the commit yet.
 * If the ring counts on a standby, and none has it, it has to go to pg_wal after all.
 */
void
commit_finish(XLogRecPtr upto)
{
	if (waiting_since == 0)
		return;
	syncrep_wait_for_flush(false);
	if (syncrep_has(upto))
		stats_count_commit(FALLBACK_NONE, waiting_since);
	else
		fall_back(upto, FALLBACK_NOT_ACKNOWLEDGED, waiting_since);
	waiting_since = 0;
}

static bool
may_be_shown(XLogRecPtr persisted)
{
	if (settings.medium->audience == AUDIENCE_ALL)
		return true;

	/* What a standby has in its ring, its primary has too. */
	return settings.medium->audience == AUDIENCE_STANDBYS &&
		   ((am_walsender && !am_db_walsender) || RecoveryInProgress() || syncrep_has(persisted));
}

/*
 * Whoever asks for a WAL position may pass it on, and expects it to cover every
 * commit.  If they may not see the ring, both hold only after a drain.  No caller
 * in core is in a critical section, or holds a lock that writing WAL needs.
 */
XLogRecPtr
commit_persisted(void)
{
	XLogRecPtr persisted = pg_atomic_read_u64(&nvwal_shared->positions.persisted);
	XLogRecPtr drained = pg_atomic_read_u64(&nvwal_shared->positions.drained);
	XLogRecPtr due = logical_announced();

	due = Max(due, persisted);
	if (logical_worker_can_wait(offered))
		return InvalidXLogRecPtr;
	if (due > drained && logical_may_be_told())
	{
		XLogFlush(due);
		return due;
	}
	if (persisted > drained && !may_be_shown(persisted))
		XLogFlush(persisted);
	return persisted;
}
