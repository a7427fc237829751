/*-------------------------------------------------------------------------
 *
 * next_segments.c
 *	  Make WAL segments before they are needed.
 *
 * While pg_wal grows, core fills each new segment with zeros when the WAL gets there, and holds
 * WALWriteLock meanwhile.  On a cloud volume that stops the drain for over a tenth of a second.
 * So the watchdog makes the next segments beforehand.  It syncs the zeros in small steps, because
 * a drain would otherwise queue behind all of them at the device.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "lifecycle/lifecycle.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "storage/fd.h"

/* Crash recovery removes files with this prefix. */
#define TEMP_SEGMENT XLOGDIR "/xlogtemp.nvwal-next"

#define STEP_BYTES (256 * 1024)
#define MAX_SEGMENTS_AHEAD 4
#define SECOND UINT64CONST(1000000000)

/* How long to leave it to core after a failure, as on a full disk. */
#define REST_TIME (60 * SECOND)

static int temp_fd = -1;
static off_t temp_length;
static uint64 resting_until;

/* How far ahead of "insert" there should be segments: two seconds of WAL, or half a segment. */
static uint64
wanted_lead(XLogRecPtr insert)
{
	static XLogRecPtr last_insert;
	static uint64 last_time;
	static uint64 bytes_per_second;
	const uint64 now = timer_now();

	if (now - last_time >= SECOND / 2)
	{
		bytes_per_second = last_time == 0 ?
							   0 :
							   (insert - last_insert) / ((now - last_time) / 1000000) * 1000;
		last_insert = insert;
		last_time = now;
	}
	return Min(Max(2 * bytes_per_second, (uint64) wal_segment_size / 2),
			   (uint64) MAX_SEGMENTS_AHEAD * wal_segment_size);
}

/* Find the first segment after the current one that does not exist.  Returns where it begins. */
static XLogRecPtr
find_missing_segment(char *path)
{
	const XLogSegNo current = GetXLogInsertRecPtr() / wal_segment_size;
	XLogSegNo segment = current;

	do
	{
		segment++;
		XLogFilePath(path, GetWALInsertionTimeLine(), segment, wal_segment_size);
	} while (access(path, F_OK) == 0 && segment <= current + 2 * MAX_SEGMENTS_AHEAD);
	return segment * wal_segment_size;
}

/* Core installs and recycles segments only under this lock. */
static bool
install_segment(void)
{
	char path[MAXPGPATH];
	bool is_done;

	LWLockAcquire(ControlFileLock, LW_EXCLUSIVE);
	(void) find_missing_segment(path);
	is_done = access(path, F_OK) == 0 ? unlink(TEMP_SEGMENT) == 0 :
										durable_rename(TEMP_SEGMENT, path, LOG) == 0;
	LWLockRelease(ControlFileLock);
	return is_done;
}

static bool
write_zeros(void)
{
	static const char zeros[XLOG_BLCKSZ];

	/*
	 * A page at a time, or the page cache would use large folios, and each drain would write
	 * more.
	 */
	for (int done = 0; done < STEP_BYTES; done += sizeof(zeros), temp_length += sizeof(zeros))
		if (pwrite(temp_fd, zeros, sizeof(zeros), temp_length) != sizeof(zeros))
			return false;
	return !enableFsync || sync_file_range(temp_fd, temp_length - STEP_BYTES, STEP_BYTES,
										   SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) == 0;
}

/* Do one step.  Returns true if there is more to do at once. */
bool
segments_prepare_next(void)
{
	char path[MAXPGPATH];
	XLogRecPtr insert;
	bool has_worked;

	if (temp_fd < 0)
	{
		if (!ring_is_active() || RecoveryInProgress() || !wal_init_zero ||
			timer_now() < resting_until)
			return false;
		insert = GetXLogInsertRecPtr();
		if (insert + wanted_lead(insert) < find_missing_segment(path))
			return false;

		/* After a crash in the middle of a rename, this may be a second name of a segment. */
		(void) unlink(TEMP_SEGMENT);
		temp_fd = BasicOpenFile(TEMP_SEGMENT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC);
		temp_length = 0;
	}

	has_worked = temp_fd >= 0 && write_zeros();
	if (has_worked && temp_length < wal_segment_size)
		return true;
	has_worked = has_worked && pg_fsync(temp_fd) == 0 && install_segment();
	close_keeping_errno(temp_fd);
	temp_fd = -1;
	if (!has_worked)
	{
		(void) unlink(TEMP_SEGMENT);
		resting_until = timer_now() + REST_TIME;
	}
	return has_worked;
}

/* The watchdog is exiting.  Core removes a temporary segment only after a crash. */
void
segments_abandon_next(void)
{
	if (temp_fd >= 0)
		(void) unlink(TEMP_SEGMENT);
}
