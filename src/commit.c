/*-------------------------------------------------------------------------
 *
 * commit.c
 *	  Make a commit durable in the ring.
 *
 * All of this runs in a critical section: no allocation, and no ERROR.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "nvwal.h"
#include "replication/syncrep.h"
#include "stats.h"
#include "utils/wait_event.h"

/* How much Linux maps for one read fault, by default. */
#define FAULT_AROUND ((uint64) 64 * 1024)

static void
persist(XLogRecPtr upto, bool staged)
{
	pgstat_report_wait_start(nvwal_wait.persist);
	stats_add(STAT_PERSIST_BYTES, ring_persist(&nvwal_ring, upto, staged));
	pgstat_report_wait_end();
}

static bool
persist_mapped(XLogRecPtr upto)
{
	/* This is a full barrier too, between our insertion and the check. */
	XLogWaitForInsertions(upto);
	if (!ring_is_active())
		return false;
	persist(upto, false);
	return true;
}

/* Copy what is not durable yet from the WAL buffers, if they still have it. */
static bool
stage_from_buffers(XLogRecPtr upto)
{
	PGAlignedXLogBlock page;

	if (!ring_has_room(&nvwal_ring, upto))
	{
		stats_add(STAT_RING_FULL, 1);
		return false;
	}
	for (XLogRecPtr lsn = ring_durable_upto(&nvwal_ring); lsn < upto;)
	{
		Size count = Min(upto - lsn, XLOG_BLCKSZ - lsn % XLOG_BLCKSZ);

		if (WALReadFromBuffers(page.data, lsn, count, nvwal_shared->timeline) != count)
			return false;
		ring_stage(&nvwal_ring, lsn, page.data, count);
		lsn += count;
	}
	return true;
}

/*
 * The lock keeps a stalled copier from overwriting newer bytes.  Its holder
 * persists every finished insertion, which is group commit for the waiters.
 */
static bool
persist_staged(XLogRecPtr upto)
{
	XLogRecPtr finished;
	bool staged;

	do
	{
		if (pg_atomic_read_u64(&nvwal_shared->positions.persisted) >= upto)
			return true;
		/* Before the lock: an inserter can be waiting for a long write. */
		finished = XLogWaitForInsertions(nvwal_ring.medium == MEDIUM_BLOCK ? GetXLogInsertEndRecPtr() : upto);
	} while (!LWLockAcquireOrWait(nvwal_copy_lock, LW_EXCLUSIVE));

	staged = ring_is_active() && stage_from_buffers(finished);
	if (staged)
		persist(finished, true);
	LWLockRelease(nvwal_copy_lock);
	return staged;
}

/* No standby may see a volatile ring's WAL, so waiting for one needs a flush. */
static bool
must_reach_standby(void)
{
	return nvwal_ring.medium == MEDIUM_VOLATILE && SyncRepRequested() &&
		   (((volatile WalSndCtlData *) WalSndCtl)->sync_standbys_status & SYNC_STANDBY_DEFINED) != 0;
}

/*
 * This looks for walsenders without a lock, or every commit would write more
 * cache lines.  Raising Persist was the barrier that it needs.
 */
static void
wake_walsenders(void)
{
	if (max_wal_senders > 0 && nvwal_ring.medium != MEDIUM_VOLATILE)
		compat_wake_walsenders();
}

/*
 * A process has to fault in each page of the ring that it writes.  Where there
 * are no huge pages, a read does that for a whole window of them at once.
 */
static void
map_ahead(XLogRecPtr upto)
{
	static uint64 last_window;
	uint64 window = (RING_DATA_OFFSET + (upto + FAULT_AROUND) % nvwal_ring.size) / FAULT_AROUND;

	if (window != last_window)
		(void) ((volatile char *) nvwal_ring.base)[window * FAULT_AROUND];
	last_window = window;
}

bool
commit_persist(XLogRecPtr upto)
{
	instr_time start;

	if (nvwal_ring.base == NULL)
		return false;

	start = stats_start_timer();
	if (!ring_is_active() || must_reach_standby() ||
		!(settings_staged() ? persist_staged(upto) : persist_mapped(upto)))
	{
		stats_add(STAT_FALLBACK_COMMITS, 1);
		return false;
	}
	stats_add_time(STAT_PERSIST_TIME, start);
	stats_add(STAT_RING_COMMITS, 1);
	wake_walsenders();
	map_ahead(upto);
	return true;
}

XLogRecPtr
commit_persisted(bool for_others)
{
	if (for_others && nvwal_ring.medium == MEDIUM_VOLATILE)
		return InvalidXLogRecPtr;
	return pg_atomic_read_u64(&nvwal_shared->positions.persisted);
}

/* Also when the ring is not active: deactivation empties it through this. */
void
commit_flushed(XLogRecPtr upto)
{
	/*
	 * All processes share one open file, to which Linux reports a failed write
	 * only once.  Our msync must not take that report from a committer's.
	 */
	bool needs_lock = nvwal_ring.medium == MEDIUM_BLOCK;

	if (nvwal_ring.base == NULL)
	{
		pg_atomic_write_u64(&nvwal_shared->positions.drained, upto);
		return;
	}
	if (needs_lock)
		LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	ring_drained(&nvwal_ring, upto);
	if (needs_lock)
		LWLockRelease(nvwal_copy_lock);
}
