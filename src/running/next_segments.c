/*-------------------------------------------------------------------------
 *
 * next_segments.c
 *	  Make WAL segments before they are needed.
 *
 * While pg_wal grows, core fills each new segment with zeros when the WAL gets there, and holds
 * WALWriteLock meanwhile.  On a cloud volume that stops the drain for over a tenth of a second.
 * So on a primary whose ring is active, the watchdog makes the next segments beforehand.  It syncs
 * the zeros in small steps, because a drain would otherwise queue behind all of them at the
 * device.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "running/running.h"
#include "storage/fd.h"

/* After a crash, core's RemoveTempXlogFiles() removes every file named "xlogtemp.*". */
#define TEMP_SEGMENT XLOGDIR "/xlogtemp.nvwal-next"

#define STEP_BYTES (256 * 1024)
#define MAX_SEGMENTS_AHEAD 4

/* After a failure, as on a full disk, leave the making of segments to core for this long. */
#define RETRY_DELAY (60 * SECOND)

static int temp_fd = -1;
static off_t temp_length;
static uint64 retry_at;

/*
 * Return how many bytes past "insert" should have segments.  That is two seconds of WAL at the
 * recent rate, but at least half a segment and at most MAX_SEGMENTS_AHEAD.
 */
static uint64
lookahead_bytes(XLogRecPtr insert)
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

/*
 * Find the first missing segment after the current one, set "path" to its name, and return its
 * start.  If none is missing within the search's limit, this returns one that exists.
 */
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

/*
 * Rename the temporary file to the first missing segment, or remove it if none is missing.  We
 * take ControlFileLock because core installs and recycles segments under it.  Returns false on
 * failure.
 */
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

/* Append STEP_BYTES of zeros to the temporary file, and write them out.  False on failure. */
static bool
write_zeros(void)
{
	static const char zeros[XLOG_BLCKSZ];

	/*
	 * Write a page at a time.  Larger writes would make the page cache use large folios for this
	 * file, and each drain would then write more than it has changed.
	 */
	for (int done = 0; done < STEP_BYTES; done += sizeof(zeros), temp_length += sizeof(zeros))
		if (pwrite(temp_fd, zeros, sizeof(zeros), temp_length) != sizeof(zeros))
			return false;
	return !enableFsync || sync_file_range(temp_fd, temp_length - STEP_BYTES, STEP_BYTES,
										   SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) == 0;
}

/*
 * Store the segment size in the file's otherwise zeroed first page header.  pg_waldump takes that
 * size from an arbitrary file in pg_wal, and gives up if it finds a zero.  With no magic number,
 * the page still cannot pass for WAL.  Returns false on failure.
 */
static bool
write_segment_size(void)
{
	const uint32 size = wal_segment_size;

	return pwrite(temp_fd, &size, sizeof(size), offsetof(XLogLongPageHeaderData, xlp_seg_size)) ==
		   sizeof(size);
}

/*
 * Do one step of making the next segment, if one is needed.  Returns true if the watchdog should
 * call this again without sleeping.
 */
bool
next_segments_prepare(void)
{
	char path[MAXPGPATH];
	XLogRecPtr insert;
	bool ok;

	if (temp_fd < 0)
	{
		if (!ring_is_active() || RecoveryInProgress() || !wal_init_zero || timer_now() < retry_at)
			return false;
		insert = GetXLogInsertRecPtr();
		if (insert + lookahead_bytes(insert) < find_missing_segment(path))
			return false;

		/*
		 * Do not reuse an old file: a crash during its rename may have left it hard-linked to a
		 * real segment.
		 */
		(void) unlink(TEMP_SEGMENT);
		temp_fd = BasicOpenFile(TEMP_SEGMENT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC);
		temp_length = 0;
	}

	ok = temp_fd >= 0 && write_zeros();
	if (ok && temp_length < wal_segment_size)
		return true;
	ok = ok && write_segment_size() && pg_fsync(temp_fd) == 0 && install_segment();
	close_keeping_errno(temp_fd);
	temp_fd = -1;
	if (!ok)
	{
		(void) unlink(TEMP_SEGMENT);
		retry_at = timer_now() + RETRY_DELAY;
	}
	return ok;
}

/* Remove a half-made segment as the watchdog exits.  Core would do so only after a crash. */
void
next_segments_abandon(void)
{
	if (temp_fd >= 0)
		(void) unlink(TEMP_SEGMENT);
}
