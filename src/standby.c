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

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "nvwal.h"
#include "stats.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/wait_event.h"

/* Walreceiver: all received WAL before this is in the ring or drained. */
static XLogRecPtr staged_upto = InvalidXLogRecPtr;

/* Once a message is left out, so is the rest until the next fsync. */
void
standby_received(const char *buf, XLogRecPtr lsn, Size count)
{
	if (!ring_is_active() || lsn != staged_upto)
		staged_upto = InvalidXLogRecPtr;
	else if (!ring_has_room(&nvwal_ring, lsn + count))
	{
		stats_add(STAT_RING_FULL, 1);
		staged_upto = InvalidXLogRecPtr;
	}
	else
	{
		ring_stage(&nvwal_ring, lsn, buf, count);
		staged_upto += count;
	}
}

bool
standby_persist(XLogRecPtr upto)
{
	instr_time start = stats_start_timer();
	bool persisted;

	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	persisted = ring_is_active() && staged_upto == upto;
	if (persisted)
	{
		pgstat_report_wait_start(nvwal_wait.persist);
		stats_add(STAT_PERSIST_BYTES, ring_persist(&nvwal_ring, upto, true));
		pgstat_report_wait_end();
		stats_add_time(STAT_PERSIST_TIME, start);
	}
	LWLockRelease(nvwal_copy_lock);

	if (persisted)
		stats_add(STAT_RING_COMMITS, 1);
	else if (ring_is_active() || pg_atomic_read_u32(&nvwal_shared->state) > STATE_STOPPED)
		stats_add(STAT_FALLBACK_COMMITS, 1);
	return persisted;
}

/*
 * Streaming can begin before core has read pg_replslot, where it would stop
 * on our marker, and removed backup_label.  Both are done when replay begins.
 */
static bool
may_activate(void)
{
	return pg_atomic_read_u32(&nvwal_shared->state) == STATE_WAITING &&
		   nvwal_ring.medium != MEDIUM_VOLATILE && !proc_exit_inprogress &&
		   GetXLogReplayRecPtr(NULL) != InvalidXLogRecPtr;
}

void
standby_flushed(XLogRecPtr upto, TimeLineID timeline)
{
	if (may_activate())
	{
		/* Exiting halfway could leave a marker that nobody knows of. */
		START_CRIT_SECTION();
		lifecycle_activate(timeline, upto, true);
		END_CRIT_SECTION();
	}
	else
		commit_flushed(upto);
	staged_upto = upto;
}

/* An error here would skip the rest of the walreceiver's exit: crash instead. */
void
standby_end_of_stream(void)
{
	staged_upto = InvalidXLogRecPtr;
	START_CRIT_SECTION();
	lifecycle_deactivate(STATE_WAITING);
	END_CRIT_SECTION();
}

/* The caller holds the state lock, which keeps the timeline from changing. */
void
standby_drain(void)
{
	RingPositions *positions = &nvwal_shared->positions;
	XLogRecPtr upto = pg_atomic_read_u64(&positions->persisted);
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
		commit_flushed(upto);
	}
	/* The segment can be recycled if the walreceiver has synced it meanwhile. */
	else if (upto > pg_atomic_read_u64(&positions->drained))
		ereport(PANIC, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));
}
