/*-------------------------------------------------------------------------
 *
 * segwrite.h
 *	  Write the WAL buffers to segment files by nvwal.write_method.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SEGWRITE_H
#define NVWAL_SEGWRITE_H

#include "port/hook.h"

typedef struct SegmentShared
{
	/* Pages before it were written whole in this run.  Under WALWriteLock. */
	XLogRecPtr whole_upto;
	pg_atomic_uint64 prefaulted; /* the last segment that was read ahead */
} SegmentShared;

extern void segwrite_shmem_init(SegmentShared *memory);
extern void segwrite_prefault(void);
extern WalProviderWriteMode segwrite_mode(void);
extern void segwrite_write(const char *buffers, Size size, XLogRecPtr from, XLogRecPtr upto,
						   TimeLineID timeline);

#endif
