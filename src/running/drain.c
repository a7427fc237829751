/*-------------------------------------------------------------------------
 *
 * drain.c
 *	  Drain the ring: sync its WAL in pg_wal, and tell the ring that the space is free.
 *
 * On a primary, a drain is an ordinary flush of the WAL buffers, usually the WAL writer's.  On a
 * standby, the walreceiver has already written the WAL to its segment, so a drain is an fsync of
 * that file.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "port/server.h"
#include "port/timer.h"
#include "ring/block/pace.h"
#include "running/internal.h"
#include "running/running.h"
#include "stats/stats.h"
#include "storage/fd.h"

/*
 * Record that pg_wal is synced up to "upto".  The ring's writer is told even if the ring is not
 * active, because that is how a deactivation empties a flat ring.  After a fault, we only update
 * the position in shared memory, and do not touch the ring.
 */
void
drain_record_position(XLogRecPtr upto)
{
	if (nvwal_ring.writer == NULL || state_is_fault(ring_state()))
		pg_atomic_write_u64(&nvwal_shared->positions.drained, upto);
	else
		nvwal_ring.writer->drained(&nvwal_ring, upto);
}

/*
 * Core calls this on a primary, under WALWriteLock, when it has synced pg_wal up to "upto".
 * "began" is when that write began, from which we measure the speed of pg_wal's device.
 */
void
drain_after_flush(XLogRecPtr upto, instr_time began)
{
	static uint64 last_time; /* one XLogWrite() can call us for several segments */
	const uint64 now = timer_now();
	const uint64 time = now - Max((uint64) INSTR_TIME_GET_NANOSEC(began), last_time);
	XLogRecPtr from = pg_atomic_read_u64(&nvwal_shared->positions.drained);

	last_time = now;

	/*
	 * Do not measure the writes at the end of recovery.  "from" is then where streaming stopped,
	 * and not where this write began.
	 */
	if (from != InvalidXLogRecPtr && upto > from && !RecoveryInProgress())
		pace_measure(&nvwal_shared->drain_speed, time, upto - from);

	/* In mode mapped, count the ring as full if an inserter had to wait for this drain. */
	if (ring_is_active() && nvwal_ring.writer->is_buffers &&
		TYPEALIGN64(XLOG_BLCKSZ, GetXLogInsertEndRecPtr()) > from + nvwal_ring.size)
		stats_add(STAT_RING_FULL, 1);
	drain_record_position(upto);
}

/*
 * Bring the drained position up to date, on a server without the hook to call
 * drain_after_flush().
 */
void
drain_catch_up(void)
{
	pg_atomic_uint64 *drained = &nvwal_shared->positions.drained;
	const XLogRecPtr flushed = RecoveryInProgress() ? InvalidXLogRecPtr : GetFlushRecPtr(NULL);
	XLogRecPtr from;

	if (flushed <= pg_atomic_read_u64(drained))
		return;

	/*
	 * Advance by at most a segment at a time, as core does.  persist_ring_is_intact() relies on
	 * that, and could otherwise report a flat ring as damaged.
	 */
	LWLockAcquire(nvwal_drained_lock, LW_EXCLUSIVE);
	while ((from = pg_atomic_read_u64(drained)) < flushed)
		drain_record_position(from == InvalidXLogRecPtr ? flushed :
														  Min(flushed, from + wal_segment_size));
	LWLockRelease(nvwal_drained_lock);
}

/* Return the position up to which pg_wal is synced. */
XLogRecPtr
drain_position(void)
{
	server->poll_drained();
	return pg_atomic_read_u64(&nvwal_shared->positions.drained);
}

/* Sync all WAL that has been inserted, and return its end. */
XLogRecPtr
drain_inserted(void)
{
	XLogRecPtr lsn = GetXLogInsertEndRecPtr();

	XLogFlush(lsn);
	server->poll_drained();
	return lsn;
}

/*
 * On a standby, sync the WAL before "upto".  Only the last segment can have undrained WAL.  The
 * caller holds the state lock, which keeps the timeline from changing.
 */
void
drain_received_upto(XLogRecPtr upto)
{
	RingPositions *positions = &nvwal_shared->positions;
	XLogSegNo segment;
	char path[MAXPGPATH];
	int fd;

	if (upto <= pg_atomic_read_u64(&positions->drained))
		return;
	XLByteToPrevSeg(upto, segment, wal_segment_size);
	XLogFilePath(path, nvwal_shared->timeline, segment, wal_segment_size);
	fd = BasicOpenFile(path, O_RDWR | O_CLOEXEC);
	if (fd >= 0)
	{
		issue_xlog_fsync(fd, segment, nvwal_shared->timeline);
		close(fd);
		drain_record_position(upto);
	}
	/* The file may be gone only if the walreceiver has synced it since we checked above. */
	else if (upto > pg_atomic_read_u64(&positions->drained))
		ereport(PANIC, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));
}

/* On a standby, sync all the WAL that is in the ring.  The caller holds the state lock. */
void
drain_received(void)
{
	drain_received_upto(pg_atomic_read_u64(&nvwal_shared->positions.persisted));
}

/* Is any of a standby's WAL before "upto" only in its ring? */
bool
drain_standby_is_needed(XLogRecPtr upto)
{
	RingPositions *positions = &nvwal_shared->positions;
	XLogRecPtr persisted = pg_atomic_read_u64(&positions->persisted);

	return Min(upto, persisted) > pg_atomic_read_u64(&positions->drained);
}

/* Make sure that the WAL before "upto", which a standby has received, is in pg_wal. */
void
drain_standby(XLogRecPtr upto)
{
	if (!drain_standby_is_needed(upto))
		return;

	/* If the ring is being deactivated, that has drained it by the time we get this lock. */
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_may_have_marker() && activation->streaming && drain_standby_is_needed(upto))
		drain_received();
	LWLockRelease(nvwal_state_lock);
}

/* Sync all committed WAL to pg_wal, on a primary or a standby. */
void
drain_committed(void)
{
	if (RecoveryInProgress())
		drain_standby(PG_UINT64_MAX);
	else
		(void) drain_inserted();
}
