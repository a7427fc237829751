/*-------------------------------------------------------------------------
 *
 * segread.h
 *	  Read WAL that has left the buffers from its segment.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SEGREAD_H
#define NVWAL_SEGREAD_H

#include "access/xlog_internal.h"

/* Is this the header of the page that holds "lsn"?  The padding after a WAL switch has none. */
static inline bool
segread_header_matches(const XLogPageHeaderData *header, XLogRecPtr lsn)
{
	return header->xlp_magic == XLOG_PAGE_MAGIC && header->xlp_pageaddr == lsn - lsn % XLOG_BLCKSZ;
}

extern bool segread_page(char *buf, XLogRecPtr lsn, size_t count, TimeLineID timeline);

#endif
