/*-------------------------------------------------------------------------
 *
 * reader.c
 *	  Serve WAL readers from the buffers where possible.
 *
 * Persisted WAL may be in no file yet.  But a page leaves the buffers only after
 * it is written, so each page is in one place or the other.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "port/timer.h"
#include "server/reader.h"
#include "server/shmem.h"
#include "server/stats.h"

static bool
read_files(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count, TimeLineID timeline,
		   WALReadError *error)
{
	instr_time start = timer_start();

	if (!WALReadFromFiles(state, buf, lsn, count, timeline, error))
		return false;
	stats_count_read(STAT_FILE_READS, count, start);
	return true;
}

static Size
read_buffers(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count, TimeLineID timeline)
{
	instr_time start = timer_start();
	Size done = WALReadFromBuffers(buf, lsn, count, timeline);

	if (done == 0)
		return 0;
	stats_count_read(STAT_BUFFER_READS, done, start);

	/* The reader will label its open file with the segment that it just read. */
	if (state->seg.ws_file >= 0 &&
		!XLByteInPrevSeg(lsn + done, state->seg.ws_segno, wal_segment_size))
		state->routine.segment_close(state);
	if (state->seg.ws_file < 0)
		state->seg.ws_tli = timeline;
	return done;
}

bool
reader_read(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count, TimeLineID timeline,
			WALReadError *error)
{
	XLogRecPtr readable;

	if (RecoveryInProgress() || timeline != GetWALInsertionTimeLine())
		return read_files(state, buf, lsn, count, timeline, error);

	/* An extension may ask for a whole page, beyond what is there to read. */
	readable = GetXLogWriteRecPtr();
	if (lsn >= readable)
		return read_files(state, buf, lsn, count, timeline, error);
	if (count > readable - lsn)
	{
		memset(buf + (readable - lsn), 0, count - (readable - lsn));
		count = readable - lsn;
	}

	while (count > 0)
	{
		Size done = read_buffers(state, buf, lsn, count, timeline);

		if (done == 0)
		{
			/* The files have this page and what is drained, but maybe no more. */
			XLogRecPtr drained = pg_atomic_read_u64(&nvwal_shared->positions.drained);
			XLogRecPtr in_files = Max(drained, TYPEALIGN64(XLOG_BLCKSZ, lsn + 1));

			done = Min(count, in_files - lsn);
			if (!read_files(state, buf, lsn, done, timeline, error))
				return false;
		}
		buf += done;
		lsn += done;
		count -= done;
	}
	return true;
}
