/*-------------------------------------------------------------------------
 *
 * wal_buffers.c
 *	  Find core's WAL buffers, and read them.
 *
 * The buffers' address is private to xlog.c, so we have to compute it.  The ring is not used
 * until a page at that address has been found to match its segment file.  That check also keeps
 * nvwal off a server that encrypts WAL as it writes it, where the ring would hold it unencrypted.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "port/compat.h"
#include "segment/segread.h"
#include "storage/shmem.h"
#include "unpatched/unpatched.h"

static const char *buffers; /* NULL if they were not found */

/*
 * Work out the address of the WAL buffers.
 *
 * They are the last part of the shared memory area "XLOG Ctl", and are aligned to a WAL page.  So
 * we subtract their size from the end of the area, and round down.
 *
 * XLOGShmemSize() includes a whole page of slack for that alignment, and a cache line for aligning
 * the insertion locks.  We subtract the cache line too.  Otherwise the result would be a page too
 * high whenever those locks end at a page boundary.
 */
void
wal_buffers_locate(void)
{
	const Size size = XLOGShmemSize();
	bool found;
	const char *control = ShmemInitStruct("XLOG Ctl", size, &found);
	const char *latest = control + size - (Size) XLOGbuffers * XLOG_BLCKSZ - PG_CACHE_LINE_SIZE;

	buffers = found ? latest - (uintptr_t) latest % XLOG_BLCKSZ : NULL;
}

/*
 * Wait for all WAL insertions in progress, and return a position up to which all have finished.
 *
 * An insertion holds one of the insertion locks from before it reserves its space until it is
 * copied.  GetLastImportantRecPtr() takes each of those locks in turn.  So this waits for every
 * insertion that has begun, and has no use for "upto".
 */
XLogRecPtr
wal_buffers_wait_for_insertions(XLogRecPtr upto)
{
	const XLogRecPtr reserved = GetXLogInsertEndRecPtr();

	(void) GetLastImportantRecPtr();
	return reserved;
}

/*
 * Copy part of a page, and its header, from the WAL buffers.  Returns true if the copy is good.
 *
 * This needs no lock.  Core reuses a buffer only after it has published that the whole page is
 * written.  So the copy is good if the page is still not fully written afterwards.
 */
static bool
copy_from_buffer(char *buf, XLogRecPtr lsn, size_t count, XLogPageHeaderData *header)
{
	const char *page = buffers + lsn / XLOG_BLCKSZ % XLOGbuffers * XLOG_BLCKSZ;

	memcpy(header, page, sizeof(*header));
	memcpy(buf, page + lsn % XLOG_BLCKSZ, count);

	/* Finish the copy before reading the write position. */
	pg_read_barrier();
	return GetXLogWriteRecPtr() < lsn - lsn % XLOG_BLCKSZ + XLOG_BLCKSZ;
}

bool
wal_buffers_read_page(char *buf, XLogRecPtr lsn, size_t count, TimeLineID timeline)
{
	XLogPageHeaderData header;

	return copy_from_buffer(buf, lsn, count, &header) ? segread_header_matches(&header, lsn) :
														segread_page(buf, lsn, count, timeline);
}

/*
 * Check that we have found the WAL buffers, by flushing the newest page and comparing it with its
 * segment.  Returns BUFFER_CHECK_PENDING if no comparison was possible, and the caller should try
 * again.
 */
BufferCheckResult
wal_buffers_verify(void)
{
	const XLogRecPtr end = wal_buffers_wait_for_insertions(InvalidXLogRecPtr);
	const size_t count = end % XLOG_BLCKSZ;
	XLogPageHeaderData header;
	PGAlignedXLogBlock in_buffer;
	PGAlignedXLogBlock in_file;

	if (buffers == NULL)
		return BUFFER_CHECK_FAILED;

	/*
	 * If the WAL ends at a page boundary, the newest page has nothing to compare.  Insert a record
	 * for the next attempt, since an idle server would not.
	 */
	if (count == 0)
	{
		static char filler[8];

		XLogBeginInsert();
		XLogRegisterData(filler, sizeof(filler));
		(void) XLogInsert(RM_XLOG_ID, XLOG_NOOP);
	}
	if (count == 0 || !copy_from_buffer(in_buffer.data, end - count, count, &header))
		return BUFFER_CHECK_PENDING;

	XLogFlush(end);
	if (segread_page(in_file.data, end - count, count, GetWALInsertionTimeLine()) &&
		memcmp(in_buffer.data, in_file.data, count) == 0)
		return BUFFER_CHECK_PASSED;

	/* A checkpoint may have recycled the segment meanwhile. */
	return GetRedoRecPtr() / wal_segment_size > end / wal_segment_size ? BUFFER_CHECK_PENDING :
																		 BUFFER_CHECK_FAILED;
}
