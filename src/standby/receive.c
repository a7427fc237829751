/*-------------------------------------------------------------------------
 *
 * receive.c
 *	  Let the walreceiver acknowledge from the ring.
 *
 * A synchronous commit waits for the standby to flush its WAL.  With a ring, the standby can
 * report a flush without an fsync of pg_wal.  This needs the core hook.
 *
 * The walreceiver still writes each message to its segment.  Where it would fsync the file, it
 * copies the new bytes to the ring, and persists them there.  It does fsync if the ring cannot be
 * used, or if the segment is full.  So the undrained WAL is always in one segment, which any
 * process can drain with an fsync.  replay.c keeps replay from changing files ahead of the drain.
 *
 * A stream can begin at a lower position or on another timeline than the last.  So the ring is
 * activated only after a real fsync in the stream (see may_activate()), and deactivated when the
 * stream ends.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "running/running.h"
#include "settings/settings.h"
#include "standby/standby.h"
#include "startup/startup.h"
#include "stats/stats.h"
#include "storage/ipc.h"
#include "utils/wait_event.h"

/*
 * Copy the WAL before "upto" that is not durable yet from the open segment to the ring's writer.
 * Returns false if the ring has no room, or the segment cannot be read.
 */
static bool
stage_from_segment(int fd, XLogRecPtr upto)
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

/*
 * Return why a flush could not use the ring, for the statistics.  Returns FALLBACK_NONE if the
 * ring is simply not in use, which is not counted.
 */
static Fallback
fallback_reason(void)
{
	if (ring_state() != STATE_NO_RING && health_write_fault() == STATE_DEVICE_FAILED)
		return FALLBACK_DEVICE_FAILED;
	if (health_is_stalled())
		return FALLBACK_DEVICE_STALLED;
	if (ring_is_active())
		return drain_age_is_over_limit() ? FALLBACK_DRAIN_TOO_SLOW : FALLBACK_RING_FULL;
	return state_is_fault(ring_state()) ? FALLBACK_RING_INACTIVE : FALLBACK_NONE;
}

/* Make the received WAL before "upto" durable in the ring.  Returns false if it could not. */
static bool
persist_received(int fd, XLogRecPtr upto)
{
	instr_time start = timer_start();
	const uint64 nonce = ring_nonce();
	bool persisted = ring_is_active() && !health_is_stalled() && !drain_age_is_over_limit() &&
					 stage_from_segment(fd, upto);

	if (persisted)
		stuck_receiver_begin_write(nonce);
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);

	/*
	 * Check again under the lock.  If we were stuck, a promotion may have gone ahead without us
	 * (see stuck_receiver.c), and the active ring may now be the new primary's.
	 */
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

	/* An ERROR halfway could leave the marker on disk out of step with shared memory. */
	START_CRIT_SECTION();
	lifecycle_handle_failed_write();
	END_CRIT_SECTION();
	return persisted;
}

/*
 * May the ring be activated now?
 *
 * Replay must have begun.  Streaming can start before core has removed backup_label, and a later
 * start would ignore a marker that it found beside that file.
 */
static bool
may_activate(void)
{
	return ring_state() == STATE_WAITING && !lifecycle_is_switched_off() &&
		   lifecycle_inactive_reason(false) == NULL && !proc_exit_inprogress &&
		   GetXLogReplayRecPtr(NULL) != InvalidXLogRecPtr && !repair_is_under_way();
}

/*
 * The hook's "flush_received": make the WAL before "upto" durable, in the ring if possible.
 *
 * We fsync the segment instead if the ring cannot be used, if "upto" is the end of the segment, or
 * if the walreceiver is exiting.  After such an fsync, we activate a waiting ring if we may.
 */
void
receive_flush(int fd, XLogRecPtr upto, TimeLineID timeline)
{
	const uint64 began = timer_now();
	Fallback reason = FALLBACK_NONE;

	if (stuck_receiver_was_left_behind())
		return;
	if (XLogSegmentOffset(upto, wal_segment_size) != 0 && !proc_exit_inprogress)
	{
		if (persist_received(fd, upto))
		{
			stats_count_commit(FALLBACK_NONE, began);
			return;
		}
		reason = fallback_reason();
	}

	/*
	 * The segment must be synced before drain_record_position() lets the ring reuse that WAL's
	 * space.
	 */
	issue_xlog_fsync(fd, (upto - 1) / wal_segment_size, timeline);
	drain_record_position(upto);
	if (reason != FALLBACK_NONE)
		stats_count_commit(reason, began);
	if (may_activate())
	{
		/* Exiting halfway could leave a marker on disk that shared memory does not know of. */
		START_CRIT_SECTION();
		lifecycle_activate(timeline, upto, repair_upstream_is_standby());
		END_CRIT_SECTION();
	}
}

/* The hook's "stream_ended": drain the ring, and deactivate it until the next stream. */
void
receive_end_of_stream(void)
{
	if (stuck_receiver_was_left_behind())
		return;

	/* An ERROR here would leave a stray marker, or skip the rest of the process's exit. */
	START_CRIT_SECTION();
	lifecycle_deactivate(STATE_WAITING);
	END_CRIT_SECTION();
}
