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
#include "port/timer.h"
#include "replication/syncrep.h"
#include "server/commit.h"
#include "server/settings.h"
#include "server/shmem.h"
#include "server/stats.h"
#include "utils/wait_event.h"

/* If no standby may see the ring's WAL, waiting for one needs a flush. */
static bool
must_reach_standby(void)
{
	return settings.medium->audience == AUDIENCE_NOBODY && SyncRepRequested() &&
		   (((volatile WalSndCtlData *) WalSndCtl)->sync_standbys_status & SYNC_STANDBY_DEFINED) !=
			   0;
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

bool
commit_persist(XLogRecPtr upto)
{
	RingOutcome outcome = RING_DECLINED;
	uint64 bytes = 0;
	instr_time start;

	if (nvwal_ring.writer == NULL)
		return false;

	start = timer_start();
	if (ring_is_active() && !must_reach_standby())
		outcome = nvwal_ring.writer->commit(&nvwal_ring, upto, &bytes);
	pgstat_report_wait_end();
	if (outcome != RING_PERSISTED)
	{
		stats_add(STAT_RING_FULL, outcome == RING_FULL);
		stats_add(STAT_FALLBACK_COMMITS, 1);
		return false;
	}
	stats_add(STAT_PERSIST_BYTES, bytes);
	stats_add_time(STAT_PERSIST_TIME, start);
	stats_add(STAT_RING_COMMITS, 1);
	wake_walsenders();
	if (nvwal_ring.writer->prepare != NULL)
		nvwal_ring.writer->prepare(&nvwal_ring, upto);
	return true;
}

/*
 * Whoever asks for a WAL position may pass it on, and expects it to cover every
 * commit.  Where nobody may see the ring, both hold only after a drain.  No caller
 * in core is in a critical section, or holds a lock that writing WAL needs.
 */
XLogRecPtr
commit_persisted(bool for_others)
{
	XLogRecPtr persisted = pg_atomic_read_u64(&nvwal_shared->positions.persisted);

	if (settings.medium->audience == AUDIENCE_NOBODY &&
		persisted > pg_atomic_read_u64(&nvwal_shared->positions.drained))
		XLogFlush(persisted);
	return persisted;
}
