/*-------------------------------------------------------------------------
 *
 * undrained.c
 *	  Count the commits that only the ring holds.
 *
 * The count is made on demand, by reading the undrained WAL.  Keeping a counter would add work to
 * every commit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogreader.h"
#include "miscadmin.h"
#include "port/server.h"
#include "running/running.h"
#include "views/undrained.h"

typedef struct UndrainedRange
{
	XLogRecPtr drained;
	XLogRecPtr persisted;
	TimeLineID timeline;
} UndrainedRange;

/* The XLogReader's page_read callback.  It avoids WALRead(), which the statistics would count. */
static int
read_page(XLogReaderState *state, XLogRecPtr page, int needed, XLogRecPtr record, char *buf)
{
	const UndrainedRange *range = state->private_data;
	Size count;

	if (page + needed > range->persisted)
		return -1;
	count = Min(range->persisted - page, XLOG_BLCKSZ);
	return server->read_page(buf, page, count, range->timeline) ? (int) count : -1;
}

/* When the record's transaction was committed or prepared, or 0. */
static TimestampTz
commit_time(XLogReaderState *reader)
{
	uint8 operation = XLogRecGetInfo(reader) & XLOG_XACT_OPMASK;

	if (XLogRecGetRmid(reader) != RM_XACT_ID)
		return 0;
	if (operation == XLOG_XACT_PREPARE)
		return ((xl_xact_prepare *) XLogRecGetData(reader))->prepared_at;
	if (operation == XLOG_XACT_COMMIT || operation == XLOG_XACT_COMMIT_PREPARED)
		return ((xl_xact_commit *) XLogRecGetData(reader))->xact_time;
	return 0;
}

/* Count the undrained commit and prepare records, and find the time of the first. */
Undrained
undrained_count(void)
{
	UndrainedRange range = {.timeline = nvwal_shared->timeline};
	Undrained result = {0};
	XLogReaderState *reader;
	XLogRecPtr from;
	char *error;

	range.drained = drain_position();
	range.persisted = pg_atomic_read_u64(&nvwal_shared->positions.persisted);
	if (!ring_may_have_marker() || range.persisted <= range.drained)
		return result;

	/*
	 * The drained position can be inside a commit record, so begin a page earlier.  But stay in
	 * this segment, since the previous one may have been removed.
	 */
	from = range.drained - range.drained % XLOG_BLCKSZ;
	if (XLogSegmentOffset(from, wal_segment_size) > 0)
		from -= XLOG_BLCKSZ;
	reader = XLogReaderAllocate(wal_segment_size, NULL, XL_ROUTINE(.page_read = read_page), &range);
	if (reader == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));

	if (XLogFindNextRecord(reader, from) != InvalidXLogRecPtr)
		while (!QueryCancelPending && !ProcDiePending && XLogReadRecord(reader, &error) != NULL)
			if (reader->EndRecPtr > range.drained && commit_time(reader) != 0 &&
				result.commits++ == 0)
				result.oldest = commit_time(reader);
	XLogReaderFree(reader);
	CHECK_FOR_INTERRUPTS();
	return result;
}
