/*-------------------------------------------------------------------------
 *
 * receive.c
 *	  Let the walreceiver acknowledge from the ring.
 *
 * The walreceiver still writes each message to its segment.  Where it would sync
 * the file, it copies the new bytes to the ring, and persists them there.  It
 * does sync a segment that is full, so the undrained WAL is always in one
 * segment, which any process can drain with an fsync.
 *
 * A stream can begin at a lower position or on another timeline than the last,
 * so the ring is active for one stream at a time, from its first real fsync.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "lifecycle/lifecycle.h"
#include "live/live.h"
#include "lost/lost.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "settings/settings.h"
#include "standby/standby.h"
#include "stats/stats.h"
#include "storage/ipc.h"
#include "utils/wait_event.h"

/* Copy what is not durable yet from the segment, if there is room. */
static bool
stage(int fd, XLogRecPtr upto)
{
	static char chunk[128 * 1024];

	if (!nvwal_ring.writer->has_room(&nvwal_ring, upto))
	{
		stats_add(STAT_RING_FULL, 1);
		return false;
	}
	for (XLogRecPtr lsn = ring_durable_upto(&nvwal_ring); lsn < upto; lsn += sizeof(chunk))
	{
		ssize_t count = (ssize_t) Min(sizeof(chunk), upto - lsn);

		if (read_at(fd, chunk, count, XLogSegmentOffset(lsn, wal_segment_size)) != count)
			return false;
		nvwal_ring.writer->stage(&nvwal_ring, lsn, chunk, count);
	}
	return true;
}

/* Why a flush waits for the segment, or FALLBACK_NONE if it was not the ring's to take. */
static Fallback
why_not_persisted(void)
{
	if (ring_state() != STATE_NO_RING && health_write_fault() == STATE_DEVICE_FAILED)
		return FALLBACK_DEVICE_FAILED;
	if (health_is_stalled())
		return FALLBACK_DEVICE_STALLED;
	if (ring_is_active())
		return drain_age_is_over_limit() ? FALLBACK_DRAIN_TOO_SLOW : FALLBACK_RING_FULL;
	return state_is_fault(ring_state()) ? FALLBACK_RING_INACTIVE : FALLBACK_NONE;
}

static bool
persist(int fd, XLogRecPtr upto)
{
	instr_time start = timer_start();
	const uint64 nonce = ring_nonce();
	bool persisted = ring_is_active() && !health_is_stalled() && !drain_age_is_over_limit() &&
					 stage(fd, upto);

	if (persisted)
		stuck_receiver_begin_write(nonce);
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);

	/* If we have been left behind, the ring that is active now may be a primary's. */
	persisted = persisted && ring_is_active() && ring_nonce() == nonce &&
				ring_error(&nvwal_ring) == 0;
	if (persisted)
	{
		pgstat_report_wait_start(nvwal_wait.persist);
		stats_add(STAT_PERSIST_BYTES, nvwal_ring.writer->persist(&nvwal_ring, upto));
		pgstat_report_wait_end();
		stats_add_time(STAT_PERSIST_TIME, start);
		persisted = ring_durable_upto(&nvwal_ring) >= upto;
	}
	LWLockRelease(nvwal_copy_lock);
	stuck_receiver_end_write();

	/* An error in here would leave a marker that nobody knows of. */
	START_CRIT_SECTION();
	lifecycle_note_failed_write();
	END_CRIT_SECTION();
	return persisted;
}

/*
 * Streaming can begin before core has removed backup_label, which would void
 * our marker.  That is done when replay begins.
 */
static bool
may_activate(void)
{
	return ring_state() == STATE_WAITING && !lifecycle_is_switched_off() &&
		   lifecycle_obstacle(false) == NULL && !proc_exit_inprogress &&
		   GetXLogReplayRecPtr(NULL) != InvalidXLogRecPtr && !repair_bars_ring();
}

void
standby_flush(int fd, XLogRecPtr upto, TimeLineID timeline)
{
	const uint64 began = timer_now();
	Fallback reason = FALLBACK_NONE;

	if (stuck_receiver_was_left_behind())
		return;
	if (XLogSegmentOffset(upto, wal_segment_size) != 0 && !proc_exit_inprogress)
	{
		if (persist(fd, upto))
		{
			stats_count_commit(FALLBACK_NONE, began);
			return;
		}
		reason = why_not_persisted();
	}

	issue_xlog_fsync(fd, (upto - 1) / wal_segment_size, timeline);
	drain_note(upto);
	if (reason != FALLBACK_NONE)
		stats_count_commit(reason, began);
	if (may_activate())
	{
		/* Exiting halfway could leave a marker that nobody knows of. */
		START_CRIT_SECTION();
		lifecycle_activate(timeline, upto, repair_upstream_is_standby());
		END_CRIT_SECTION();
	}
}

void
standby_end_of_stream(void)
{
	if (stuck_receiver_was_left_behind())
		return;

	/* An error here would leave a marker that nobody knows of, or skip the rest of an exit. */
	START_CRIT_SECTION();
	lifecycle_deactivate(STATE_WAITING);
	END_CRIT_SECTION();
}
