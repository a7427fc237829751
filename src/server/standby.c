/*-------------------------------------------------------------------------
 *
 * standby.c
 *	  Let the walreceiver acknowledge from the ring.
 *
 * The walreceiver still writes each message to its segment.  It copies the same
 * bytes to the ring, and persists them there instead of syncing the file.  It
 * does sync a segment before it closes it, so the undrained WAL is always in one
 * segment, which any process can drain with an fsync.
 *
 * A stream can begin at a lower position or on another timeline than the last,
 * so the ring is active for one stream at a time, from its first real fsync.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "port/timer.h"
#include "server/drain.h"
#include "server/health.h"
#include "server/lifecycle.h"
#include "server/repair.h"
#include "server/settings.h"
#include "server/standby.h"
#include "server/stats.h"
#include "storage/ipc.h"
#include "utils/wait_event.h"

/* Walreceiver: all received WAL before this is in the ring or drained. */
static XLogRecPtr staged_upto = InvalidXLogRecPtr;

/* Why it is syncing the segment, and since when. */
static Fallback fallback = FALLBACK_NONE;
static uint64 fallback_began;

/* Once a message is left out, so is the rest until the next fsync. */
void
standby_received(const char *buf, XLogRecPtr lsn, Size count)
{
	if (!ring_is_active() || lsn != staged_upto)
		staged_upto = InvalidXLogRecPtr;
	else if (!nvwal_ring.writer->has_room(&nvwal_ring, lsn + count))
	{
		stats_add(STAT_RING_FULL, 1);
		staged_upto = InvalidXLogRecPtr;
	}
	else
	{
		nvwal_ring.writer->stage(&nvwal_ring, lsn, buf, count);
		staged_upto += count;
	}
}

/* Why a flush waits for the segment, or FALLBACK_NONE if it was not the ring's to take. */
static Fallback
why_not_persisted(void)
{
	if (ring_error(&nvwal_ring) != 0)
		return FALLBACK_DEVICE_FAILED;
	if (health_is_stalled())
		return FALLBACK_DEVICE_STALLED;
	if (ring_is_active())
		return FALLBACK_RING_FULL;
	return state_is_fault(ring_state()) ? FALLBACK_RING_INACTIVE : FALLBACK_NONE;
}

/* An error here would leave a marker that nobody knows of, or skip the rest of an exit. */
static void
deactivate(RingState next)
{
	START_CRIT_SECTION();
	lifecycle_deactivate(next);
	END_CRIT_SECTION();
}

bool
standby_persist(XLogRecPtr upto)
{
	instr_time start = timer_start();
	uint64 began = timer_now();
	bool persisted = ring_is_active() && !health_is_stalled();

	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	persisted = persisted && ring_is_active() && ring_error(&nvwal_ring) == 0 &&
				staged_upto == upto;
	if (persisted)
	{
		pgstat_report_wait_start(nvwal_wait.persist);
		stats_add(STAT_PERSIST_BYTES, nvwal_ring.writer->persist(&nvwal_ring, upto));
		pgstat_report_wait_end();
		stats_add_time(STAT_PERSIST_TIME, start);
		persisted = ring_durable_upto(&nvwal_ring) >= upto;
	}
	LWLockRelease(nvwal_copy_lock);

	if (persisted)
		stats_count_commit(FALLBACK_NONE, began);
	fallback = persisted ? FALLBACK_NONE : why_not_persisted();
	fallback_began = began;
	if (ring_is_active() && ring_error(&nvwal_ring) != 0)
		deactivate(STATE_DEVICE_FAILED);
	return persisted;
}

/*
 * Streaming can begin before core has read pg_replslot, where it would stop
 * on our marker, and removed backup_label.  Both are done when replay begins.
 */
static bool
may_activate(void)
{
	return ring_state() == STATE_WAITING && !nvwal_shared->switched_off &&
		   lifecycle_obstacle(false) == NULL && !proc_exit_inprogress &&
		   GetXLogReplayRecPtr(NULL) != InvalidXLogRecPtr && !repair_bars_ring();
}

void
standby_flushed(XLogRecPtr upto, TimeLineID timeline)
{
	drain_note(upto);
	if (fallback != FALLBACK_NONE)
		stats_count_commit(fallback, fallback_began);
	fallback = FALLBACK_NONE;
	if (may_activate())
	{
		/* Exiting halfway could leave a marker that nobody knows of. */
		START_CRIT_SECTION();
		lifecycle_activate(timeline, upto);
		END_CRIT_SECTION();
	}
	staged_upto = upto;
}

void
standby_end_of_stream(void)
{
	staged_upto = InvalidXLogRecPtr;
	deactivate(STATE_WAITING);
}
