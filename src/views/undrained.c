/*-------------------------------------------------------------------------
 *
 * undrained.c
 *	  Count the commits that only the ring holds, and find the time of the oldest.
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

/*
 * If this page begins with the rest of a record, return a lower bound for the end of that record:
 * the headers of later pages are not counted.  Returns InvalidXLogRecPtr if it does not, or if the
 * page cannot be read.
 */
static XLogRecPtr
continued_upto(const UndrainedRange *range, XLogRecPtr page)
{
	XLogPageHeaderData header;

	if (!server->read_page((char *) &header, page, sizeof(header), range->timeline) ||
		(header.xlp_info & XLP_FIRST_IS_CONTRECORD) == 0)
		return InvalidXLogRecPtr;
	return page + XLogPageHeaderSize(&header) + header.xlp_rem_len;
}

/* The page on which the first record that is not wholly drained begins. */
static XLogRecPtr
first_page(const UndrainedRange *range)
{
	XLogRecPtr page = range->drained - range->drained % XLOG_BLCKSZ;

	while (continued_upto(range, page) > Min(range->drained, page + XLOG_BLCKSZ))
		page -= XLOG_BLCKSZ;
	return page;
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
	char *error;

	range.drained = drain_position();
	range.persisted = pg_atomic_read_u64(&nvwal_shared->positions.persisted);
	if (!ring_may_have_marker() || range.persisted <= range.drained)
		return result;

	reader = XLogReaderAllocate(wal_segment_size, NULL, XL_ROUTINE(.page_read = read_page), &range);
	if (reader == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));

	if (XLogFindNextRecord(reader, first_page(&range)) != InvalidXLogRecPtr)
		while (!QueryCancelPending && !ProcDiePending && XLogReadRecord(reader, &error) != NULL)
			if (reader->EndRecPtr > range.drained && commit_time(reader) != 0 &&
				result.commits++ == 0)
				result.oldest = commit_time(reader);
	XLogReaderFree(reader);
	CHECK_FOR_INTERRUPTS();
	return result;
}
