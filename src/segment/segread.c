/*-------------------------------------------------------------------------
 *
 * segread.c
 *	  Read WAL that has left the buffers from its segment.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/xlog.h"
#include "port/fileops.h"
#include "segment/segread.h"

/*
 * Read WAL that lies within one page, and that the caller knows to be written.  Returns false on
 * any failure, as when the segment has been recycled.  Safe in a critical section.
 */
bool
segread_page(char *buf, XLogRecPtr lsn, size_t count, TimeLineID timeline)
{
	const size_t offset = lsn % XLOG_BLCKSZ;
	PGAlignedXLogBlock page;
	char path[MAXPGPATH];
	bool is_read;
	int fd;

	XLogFilePath(path, timeline, lsn / wal_segment_size, wal_segment_size);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	is_read = read_at(fd, page.data, XLOG_BLCKSZ,
					  (off_t) XLogSegmentOffset(lsn - offset, wal_segment_size)) == XLOG_BLCKSZ &&
			  segread_header_matches((XLogPageHeader) page.data, lsn);
	close(fd);
	if (is_read)
		memcpy(buf, page.data + offset, count);
	return is_read;
}
