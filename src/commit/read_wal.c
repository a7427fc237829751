/*-------------------------------------------------------------------------
 *
 * read_wal.c
 *	  Serve WAL readers from the buffers where possible.
 *
 * With the core hook, WALRead() comes here.  WAL that is durable in the ring may be in no segment
 * file yet.  But a page is evicted from the WAL buffers only after it is written, so each page is
 * in the buffers, in its file, or in both.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "commit/commit.h"
#include "port/hook.h"
#include "port/timer.h"
#include "running/running.h"
#include "segment/verify.h"
#include "stats/stats.h"

/* WALReadFromFiles(), counted in the statistics. */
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

/*
 * Like WALReadFromBuffers(), but stop at a page that was damaged after it was written to pg_wal.
 * Returns the number of bytes read.
 *
 * This matters only in mode mapped, where the WAL buffers are a file that other programs can
 * overwrite.  A full page that the drain has checked and written is "sealed" (see verify.c).  The
 * drain will not check that page again, and the segment file has a good copy.
 */
static Size
read_undamaged(char *buf, XLogRecPtr lsn, Size count, TimeLineID timeline)
{
	static bool warned;
	PGAlignedXLogBlock page;
	Size done = 0;

	while (done < count && verify_is_sealed(lsn + done))
	{
		size_t skip = (lsn + done) % XLOG_BLCKSZ;
		size_t length = Min(count - done, XLOG_BLCKSZ - skip);
		XLogRecPtr first = lsn + done - skip;

		if (WALReadFromBuffers(page.data, first, XLOG_BLCKSZ, timeline) != XLOG_BLCKSZ)
			return done;
		if (!verify_sealed_page_matches(page.data, first))
		{
			/*
			 * Warn once per process, and only if the page is still in the buffers.  If it has
			 * just been evicted, we may have compared it with the CRC of the page that replaced
			 * it.
			 */
			if (warned || WALReadFromBuffers(page.data, first, 1, timeline) == 0)
				return done;
			warned = true;
			ereport(WARNING, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("ring file \"%s\" is damaged at %X/%X", nvwal_file->path,
						   LSN_FORMAT_ARGS(first)),
					errdetail("That WAL is read from pg_wal instead."),
					errhint("Find what writes to the ring directory, and check its device."));
			return done;
		}
		memcpy(buf + done, page.data + skip, length);
		done += length;
	}
	return done < count ?
			   done + WALReadFromBuffers(buf + done, lsn + done, count - done, timeline) :
			   done;
}

/* Read as long a prefix as the WAL buffers hold, and return its length. */
static Size
read_buffers(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count, TimeLineID timeline)
{
	instr_time start = timer_start();
	Size done = read_undamaged(buf, lsn, count, timeline);

	if (done == 0)
		return 0;
	stats_count_read(STAT_BUFFER_READS, done, start);

	/*
	 * xlogreader.c sets ws_segno to the segment just read, assuming that the open file is that
	 * segment.  Close the file if it is another.
	 */
	if (state->seg.ws_file >= 0 &&
		!XLByteInPrevSeg(lsn + done, state->seg.ws_segno, wal_segment_size))
		state->routine.segment_close(state);
	if (state->seg.ws_file < 0)
		state->seg.ws_tli = timeline;
	return done;
}

/*
 * The hook's "read": like WALRead(), but take each page from the WAL buffers if it is there.
 * Returns false, with *error filled in, if a file cannot be read.
 */
bool
read_wal_for_reader(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count,
					TimeLineID timeline, WALReadError *error)
{
	RingPositions *positions = &nvwal_shared->positions;
	XLogRecPtr readable;

	if (RecoveryInProgress() || timeline != GetWALInsertionTimeLine())
		return read_files(state, buf, lsn, count, timeline, error);

	/*
	 * An extension may ask for a whole page, though the WAL ends within it.  Find where the
	 * readable WAL ends, and return zeros for the rest of the request.
	 */
	readable = Max(pg_atomic_read_u64(&positions->persisted),
				   pg_atomic_read_u64(&positions->drained));
	if (lsn + count > readable)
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
			/*
			 * This page is not in the buffers, or is damaged there, so read it from its file.
			 * Also read on as far as the WAL is drained.  Later pages may be only in the buffers.
			 */
			XLogRecPtr drained = pg_atomic_read_u64(&positions->drained);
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
