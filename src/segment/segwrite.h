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

extern void segwrite_share(void);
extern void segwrite_prefault(void);
extern WalProviderWriteMode segwrite_mode(bool ring_is_buffers);
extern void segwrite_write(const char *buffers, Size size, XLogRecPtr from, XLogRecPtr upto,
						   TimeLineID timeline);

#endif
