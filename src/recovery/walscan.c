/*-------------------------------------------------------------------------
 *
 * walscan.c
 *	  Find out how far a stopped cluster's WAL is intact.
 *
 * The scan reads from the redo pointer up to a limit that the caller gives, and makes the checks
 * that recovery will make.  Given a ring, it reads each page as it would be with that ring
 * applied, and the limit is usually the ring's end.  It changes no file.  A quick scan checks
 * only the first page of most segments, and reads the last few whole.  For a restore, the scan
 * begins near the ring's start instead: see walscan_join().
 *
 * If a scan with a ring reaches its limit, a second pass reads pg_wal without the ring, and looks
 * for a valid record that the ring would overwrite with different bytes.  A server without nvwal
 * may have written such a record since the crash.
 *
 * It does not use xlogreader.c, because PostgreSQL installs no library that
 * would give it to pg_nvwal, and because it holds each record in memory whole.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/rmgr.h"
#include "access/xlog_internal.h"
#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/walscan.h"
#include "ring/contents.h"

/* A quick scan reads at least this much WAL before the ring, or before the end of the WAL. */
#define QUICK_BYTES ((uint64) 32 * 1024 * 1024)

/* A timeline, and where it began. */
typedef struct Branch
{
	TimeLineID timeline;
	XLogRecPtr begin;
} Branch;

typedef struct Scan
{
	const ControlFileData *control;
	RingFile *ring; /* or NULL */
	XLogRecPtr limit;
	bool skipping;	  /* in skip_to_tail() */
	bool comparing;	  /* in find_contradiction() */
	Branch *branches; /* oldest first */
	int nbranches;

	int fd; /* of "segment"; -1 if there is no such file */
	XLogSegNo segment;
	TimeLineID file_timeline;
	char path[MAXPGPATH];
	PGAlignedXLogBlock page;	 /* holds the WAL at "position" */
	PGAlignedXLogBlock overlaid; /* while comparing: "page" with the ring applied */
	TimeLineID page_timeline;

	XLogRecPtr position;
	XLogRecPtr record_start; /* of the record being read */
	bool differs;			 /* would the ring change that record? */
	bool is_switch;			 /* is it an XLOG_SWITCH? */
	XLogRecPtr previous_start;

	/*
	 * Where find_contradiction() begins: the last record to start before the ring does.  After a
	 * power cut, an old record of a recycled segment can lie right at the ring's start.  The
	 * anchor was synced, so starting from it lets the check of xl_prev reject that old record.
	 */
	XLogRecPtr anchor;
} Scan;

typedef enum Step
{
	STEP_OK,
	STEP_OVERWRITTEN, /* an earlier crash cut this record off */
	STEP_LIMIT,
	STEP_INVALID,
} Step;

static void
add_branch(Scan *scan, TimeLineID timeline, XLogRecPtr begin)
{
	const Size size = (scan->nbranches + 1) * sizeof(Branch);

	scan->branches = scan->branches == NULL ? palloc(size) : repalloc(scan->branches, size);
	scan->branches[scan->nbranches++] = (Branch){timeline, begin};
}

static void
end_scan(Scan *scan)
{
	if (scan->fd >= 0)
		close(scan->fd);
	pfree(scan->branches);
}

/* Fill in scan->branches.  Each line of a history file has an ancestor and its switch point. */
static void
read_history(Scan *scan, TimeLineID timeline)
{
	char path[MAXPGPATH];
	char line[MAXPGPATH];
	XLogRecPtr begin = InvalidXLogRecPtr;
	FILE *file;

	TLHistoryFilePath(path, timeline);
	file = fopen(path, "re");
	if (file == NULL && errno != ENOENT)
		file_error("open file", path);
	while (file != NULL && fgets(line, sizeof(line), file) != NULL)
	{
		TimeLineID ancestor;
		uint32 high;
		uint32 low;

		if (sscanf(line, "%u\t%X/%X", &ancestor, &high, &low) != 3)
			continue;
		add_branch(scan, ancestor, begin);
		begin = (uint64) high << 32 | low;
	}
	if (file != NULL)
		fclose(file);
	add_branch(scan, timeline, begin);
}

/* Open a segment on the newest timeline that has it, as recovery does. */
static void
open_segment(Scan *scan, XLogSegNo segment)
{
	if (scan->fd >= 0)
		close(scan->fd);
	scan->fd = -1;
	scan->segment = segment;
	for (int i = scan->nbranches - 1; i >= 0 && scan->fd < 0; i--)
	{
		if (segment < scan->branches[i].begin / scan->control->xlog_seg_size)
			continue;
		XLogFilePath(scan->path, scan->branches[i].timeline, segment,
					 (int) scan->control->xlog_seg_size);
		scan->file_timeline = scan->branches[i].timeline;
		scan->fd = open(scan->path, O_RDONLY | O_CLOEXEC);
		if (scan->fd < 0 && errno != ENOENT)
			file_error("open file", scan->path);
	}

	/* Callers act on the result, so a power cut must not shorten this WAL. */
	if (scan->fd >= 0 && !scan->skipping)
		sync_file(scan->fd, scan->path);
}

/*
 * Load a page, with the ring applied.  While comparing, "page" gets only what pg_wal has, and
 * "overlaid" gets the ring too.  Returns false if the ring cannot be read.
 */
static bool
load_page(Scan *scan, XLogRecPtr address)
{
	uint32 segment_size = scan->control->xlog_seg_size;

	if (address / segment_size != scan->segment)
		open_segment(scan, address / segment_size);
	memset(scan->page.data, 0, XLOG_BLCKSZ);
	if (scan->fd >= 0 &&
		read_at(scan->fd, scan->page.data, XLOG_BLCKSZ, (off_t) (address % segment_size)) <
			XLOG_BLCKSZ &&
		errno != 0)
		file_error("read file", scan->path);

	if (!scan->comparing)
		return scan->ring == NULL ||
			   contents_overlay(scan->ring, address, scan->page.data, XLOG_BLCKSZ);

	/*
	 * Do not compare an older timeline's file.  It differs after the fork, and the ring is never
	 * applied to it.
	 */
	scan->overlaid = scan->page;
	return scan->file_timeline != scan->ring->header.timeline ||
		   contents_overlay(scan->ring, address, scan->overlaid.data, XLOG_BLCKSZ);
}

/* Load and check the page that holds "position", and step over its header. */
static Step
enter_page(Scan *scan)
{
	XLogRecPtr address = scan->position - scan->position % XLOG_BLCKSZ;
	XLogLongPageHeader header = (XLogLongPageHeader) scan->page.data;
	bool is_first = address % scan->control->xlog_seg_size == 0;

	if (scan->position >= scan->limit)
		return STEP_LIMIT;
	if (!load_page(scan, address) || header->std.xlp_magic != XLOG_PAGE_MAGIC ||
		(header->std.xlp_info & ~XLP_ALL_FLAGS) != 0 || header->std.xlp_pageaddr != address ||
		header->std.xlp_tli < scan->page_timeline ||
		is_first != ((header->std.xlp_info & XLP_LONG_HEADER) != 0) ||
		(is_first && header->xlp_sysid != scan->control->system_identifier))
		return STEP_INVALID;
	scan->page_timeline = header->std.xlp_tli;
	scan->position = Max(scan->position, address + XLogPageHeaderSize(&header->std));
	return STEP_OK;
}

/* Go on to the next page with "remaining" bytes of a record to come. */
static Step
continue_record(Scan *scan, uint32 remaining)
{
	XLogPageHeader header = (XLogPageHeader) scan->page.data;
	Step step = enter_page(scan);

	if (step != STEP_OK)
		return step;
	if (header->xlp_info & XLP_FIRST_IS_OVERWRITE_CONTRECORD)
		return STEP_OVERWRITTEN;
	if (!(header->xlp_info & XLP_FIRST_IS_CONTRECORD) || header->xlp_rem_len != remaining)
		return STEP_INVALID;
	return STEP_OK;
}

static bool
header_is_valid(const Scan *scan, const XLogRecord *record)
{
	if (!RmgrIdIsValid(record->xl_rmid))
		return false;
	if (scan->previous_start == InvalidXLogRecPtr)
		return record->xl_prev < scan->record_start;
	return record->xl_prev == scan->previous_start;
}

/* Check the record at "position", in the loaded page, and step over it. */
static Step
read_record(Scan *scan)
{
	XLogRecord record = {0};
	uint32 done = 0;
	uint32 length;
	pg_crc32c crc;

	/* Alignment keeps the length on the record's first page. */
	scan->record_start = scan->position;
	scan->differs = false;
	if (scan->position >= scan->limit)
		return STEP_LIMIT;
	memcpy(&length, scan->page.data + scan->position % XLOG_BLCKSZ, sizeof(length));
	if (length < SizeOfXLogRecord)
		return STEP_INVALID;

	INIT_CRC32C(crc);
	while (done < length)
	{
		Step step = STEP_OK;
		uint32 offset;
		uint32 count;

		if (scan->position % XLOG_BLCKSZ == 0)
			step = continue_record(scan, length - done);
		if (step != STEP_OK)
			return step;

		offset = scan->position % XLOG_BLCKSZ;
		count = Min(XLOG_BLCKSZ - offset,
					(done < SizeOfXLogRecord ? SizeOfXLogRecord : length) - done);
		if (scan->position + count > scan->limit)
			return STEP_LIMIT;
		if (done < SizeOfXLogRecord)
			memcpy((char *) &record + done, scan->page.data + offset, count);
		else
			COMP_CRC32C(crc, scan->page.data + offset, count);
		if (scan->comparing &&
			memcmp(scan->page.data + offset, scan->overlaid.data + offset, count) != 0)
			scan->differs = true;
		done += count;
		if (done == SizeOfXLogRecord && !header_is_valid(scan, &record))
			return STEP_INVALID;
		scan->position += count;
	}
	COMP_CRC32C(crc, &record, offsetof(XLogRecord, xl_crc));
	FIN_CRC32C(crc);
	if (!EQ_CRC32C(crc, record.xl_crc))
	{
		scan->position--; /* stay on the page where the record ends */
		return STEP_INVALID;
	}

	scan->previous_start = scan->record_start;
	scan->position = MAXALIGN64(scan->position);
	scan->is_switch = record.xl_rmid == RM_XLOG_ID &&
					  (record.xl_info & ~XLR_INFO_MASK) == XLOG_SWITCH;
	if (scan->is_switch)
		scan->position = TYPEALIGN64(scan->control->xlog_seg_size, scan->position);
	return STEP_OK;
}

/* As enter_page(), where a record must begin: a continuation record there is invalid. */
static Step
enter_page_at_record(Scan *scan)
{
	XLogPageHeader header = (XLogPageHeader) scan->page.data;
	Step step = enter_page(scan);

	if (step == STEP_OK && (header->xlp_info & XLP_FIRST_IS_CONTRECORD) &&
		scan->position % XLOG_BLCKSZ == XLogPageHeaderSize(header))
		return STEP_INVALID;
	return step;
}

/* From the start of a page, go to the first record that begins before "upto". */
static bool
find_record(Scan *scan, XLogRecPtr upto)
{
	XLogPageHeader header = (XLogPageHeader) scan->page.data;

	while (scan->position < upto && enter_page(scan) == STEP_OK)
	{
		uint64 rest = header->xlp_info & XLP_FIRST_IS_CONTRECORD ? MAXALIGN64(header->xlp_rem_len) :
																   0;
		uint64 room = XLOG_BLCKSZ - scan->position % XLOG_BLCKSZ;

		scan->position += Min(rest, room);
		if (rest < room)
			return true;
	}
	return false;
}

/*
 * Move to a record at least QUICK_BYTES before "upto" or the end of the WAL, whichever comes
 * first.  Returns false, and stays at the redo pointer, if there is nothing to skip.
 *
 * A segment is synced before the next is begun.  So unless it was damaged later, a segment is
 * complete if the next one has a valid first page.
 */
static bool
skip_to_tail(Scan *scan, XLogRecPtr upto)
{
	const uint64 segment_size = scan->control->xlog_seg_size;
	const uint64 tail = TYPEALIGN64(segment_size, QUICK_BYTES);
	const XLogRecPtr redo = scan->position;
	XLogRecPtr last = redo - redo % segment_size;
	bool found = false;

	scan->skipping = true;
	while ((scan->position = last + segment_size) < upto && enter_page(scan) == STEP_OK)
		last += segment_size;
	if (last > redo + tail)
	{
		scan->position = last - tail;
		scan->page_timeline = 0;
		found = find_record(scan, last);
	}
	if (!found)
		scan->position = redo;
	scan->skipping = false;
	scan->segment = 0; /* make load_page() reopen the segment, which syncs it */
	scan->page_timeline = 0;
	return found;
}

/* Read the records from "position" on that begin before "upto". */
static Step
read_records(Scan *scan, XLogRecPtr upto, WalScanResult *result)
{
	Step step;

	scan->previous_start = InvalidXLogRecPtr;
	scan->page_timeline = 0;
	result->last_record_end = result->resume_at = scan->position;
	for (step = enter_page_at_record(scan); step == STEP_OK && scan->position < upto;)
	{
		if (scan->ring != NULL && scan->position < scan->ring->start)
			scan->anchor = scan->position;
		step = read_record(scan);
		if (step == STEP_OVERWRITTEN)
			step = STEP_OK;
		else if (step == STEP_OK && scan->differs)
		{
			result->contradicted_at = scan->record_start;
			return STEP_INVALID;
		}
		else if (step == STEP_OK)
		{
			result->last_record_start = scan->record_start;
			result->last_record_is_switch = scan->is_switch;
			result->last_record_end = result->resume_at = scan->position;
			if (scan->position % XLOG_BLCKSZ == 0)
				step = enter_page_at_record(scan);
		}
		else if (scan->position / XLOG_BLCKSZ > scan->record_start / XLOG_BLCKSZ)
			/* Recovery keeps the whole pages of a record that is cut off. */
			result->resume_at = scan->position - scan->position % XLOG_BLCKSZ;
	}
	return step;
}

/*
 * Return the start of a valid record in pg_wal that applying the ring would change, or
 * InvalidXLogRecPtr if there is none.
 */
static XLogRecPtr
find_contradiction(Scan *scan)
{
	const RingFile *ring = scan->ring;
	const uint64 segment_size = scan->control->xlog_seg_size;
	const XLogRecPtr pre_redo_end = Min(ring->end, scan->control->checkPointCopy.redo);
	WalScanResult result = {0};

	scan->comparing = true;
	scan->limit = WALSCAN_NO_LIMIT;
	scan->position = scan->anchor;
	(void) read_records(scan, ring->end, &result);

	/*
	 * Also compare the ring's WAL before the redo pointer.  Any segment there may have been
	 * removed, so whenever reading stops, go on with the next segment.
	 */
	for (XLogRecPtr from = ring->start;
		 from < pre_redo_end && result.contradicted_at == InvalidXLogRecPtr;
		 from = TYPEALIGN64(segment_size, Max(from, scan->position) + 1))
	{
		scan->position = from - from % XLOG_BLCKSZ;
		scan->page_timeline = 0;
		if (find_record(scan, pre_redo_end))
			(void) read_records(scan, pre_redo_end, &result);
	}
	return result.contradicted_at;
}

/* As walscan().  Most of the WAL before "skip_upto" is skipped, unless that is invalid. */
static WalScanResult
scan_wal(const ControlFileData *control, TimeLineID timeline, RingFile *ring, XLogRecPtr limit,
		 XLogRecPtr skip_upto)
{
	Scan scan = {
		.control = control,
		.ring = ring,
		.limit = limit,
		.fd = -1,
		.position = control->checkPointCopy.redo,
	};
	WalScanResult result = {0};
	Step step;

	/*
	 * Raise an error if pg_wal is missing, as on an unmounted disk.  The scan would otherwise take
	 * the missing segments for the end of the WAL.
	 */
	sync_directory(XLOGDIR);
	read_history(&scan, timeline);
	result.skipped = skip_upto != InvalidXLogRecPtr && skip_to_tail(&scan, skip_upto);
	scan.anchor = scan.position;
	step = read_records(&scan, WALSCAN_NO_LIMIT, &result);

	/*
	 * The limit is a position up to which WAL was flushed.  On a primary that is the end of a
	 * record or of a page, so a record that crosses a limit in mid-page has a damaged length.  On a
	 * standby it can be anywhere.
	 */
	result.reached_limit = step == STEP_LIMIT &&
						   (scan.record_start >= limit || result.last_record_end >= limit ||
							limit % XLOG_BLCKSZ == 0 || control_is_standby(control));
	if (result.reached_limit && ring != NULL && ring->start < ring->end)
	{
		result.contradicted_at = find_contradiction(&scan);
		result.reached_limit = result.contradicted_at == InvalidXLogRecPtr &&
							   ring->condition == RING_OK;
	}

	end_scan(&scan);
	return result;
}

/*
 * Scan along the history of "timeline" until the WAL ends or "limit" comes.
 * A ring that cannot be read ends the scan, and says so in its condition.
 */
WalScanResult
walscan(const ControlFileData *control, TimeLineID timeline, RingFile *ring, XLogRecPtr limit,
		bool quick)
{
	const XLogRecPtr skip_upto = ring != NULL ? Min(limit, ring->start) : limit;

	return scan_wal(control, timeline, ring, limit, quick ? skip_upto : InvalidXLogRecPtr);
}

/*
 * Move ring->end forward over any valid records that follow it.  A flat ring stores its end
 * without a checksum, so the stored value may be too low.  This does not report damage before
 * that end: the caller must still call walscan().
 */
void
walscan_extend(const ControlFileData *control, RingFile *ring, bool quick)
{
	const XLogRecPtr end = ring->end;
	WalScanResult scan;

	if (!contents_move_end(ring, WALSCAN_NO_LIMIT))
		return;
	scan = scan_wal(control, ring->header.timeline, ring, WALSCAN_NO_LIMIT,
					quick ? Max(end, ring->start) : InvalidXLogRecPtr);

	/*
	 * Ignore a read error past the stored end, where no commit is known to be.  Also leave out a
	 * last XLOG_SWITCH record, whose padding the ring need not hold.
	 */
	ring->condition = RING_OK;
	if (scan.last_record_is_switch)
		scan.last_record_end = scan.last_record_start;
	(void) contents_move_end(ring, scan.last_record_end > Max(end, ring->start) ?
									   scan.last_record_end :
									   end);
}

/*
 * For a restore: check that the ring continues the segments in pg_wal.  Returns the start of the
 * segment from which it does, or InvalidXLogRecPtr.
 *
 * Earlier WAL has yet to come from the archive, so the scan cannot begin at the redo pointer.  It
 * begins at the ring's first segment, or at the second if pg_wal lacks the first.
 *
 * The last record may be cut off at any point, because the ring may be a standby's.
 */
XLogRecPtr
walscan_join(const ControlFileData *control, RingFile *ring)
{
	const uint64 segment_size = control->xlog_seg_size;
	Scan scan = {.control = control, .ring = ring, .limit = ring->end, .fd = -1};
	XLogRecPtr from = ring->start - ring->start % segment_size;
	WalScanResult result;

	add_branch(&scan, ring->header.timeline, InvalidXLogRecPtr);
	scan.position = from;
	if (enter_page(&scan) != STEP_OK)
		from += segment_size;
	scan.position = from;
	if (find_record(&scan, ring->end))
		scan.anchor = scan.position;
	if (scan.anchor == InvalidXLogRecPtr ||
		read_records(&scan, WALSCAN_NO_LIMIT, &result) != STEP_LIMIT ||
		find_contradiction(&scan) != InvalidXLogRecPtr || ring->condition != RING_OK)
		from = InvalidXLogRecPtr;

	end_scan(&scan);
	return from;
}

/*
 * Does pg_wal have the segment that contains the position ring->start - 1?
 *
 * A ring that was discarded without a new timeline can be recognized only by comparing it with
 * the WAL that was written in its place.  That comparison needs this segment.
 */
bool
walscan_has_segment_before(const ControlFileData *control, const RingFile *ring)
{
	Scan scan = {.control = control, .limit = WALSCAN_NO_LIMIT, .fd = -1};
	bool found;

	add_branch(&scan, ring->header.timeline, InvalidXLogRecPtr);
	scan.position = ring->start - 1 - (ring->start - 1) % control->xlog_seg_size;
	found = enter_page(&scan) == STEP_OK;

	end_scan(&scan);
	return found;
}

/* Is all the WAL of "timeline" before "upto" in this cluster's history? */
bool
walscan_covers(const ControlFileData *control, TimeLineID timeline, XLogRecPtr upto)
{
	if (timeline >= control_timeline(control))
		return walscan(control, timeline, NULL, upto, true).reached_limit;
	return walscan_history_includes(control_timeline(control), timeline, upto);
}

/* Does the history of timeline "current" include that of an earlier one, up to this position? */
bool
walscan_history_includes(TimeLineID current, TimeLineID earlier, XLogRecPtr upto)
{
	Scan scan = {0};
	bool includes = false;

	read_history(&scan, current);
	for (int i = 1; i < scan.nbranches; i++)
		if (scan.branches[i - 1].timeline == earlier)
			includes = upto <= scan.branches[i].begin;
	pfree(scan.branches);
	return includes;
}
