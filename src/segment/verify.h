/*-------------------------------------------------------------------------
 *
 * verify.h
 *	  Check WAL on its way out of a ring that is the WAL buffers.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_VERIFY_H
#define NVWAL_VERIFY_H

#include "access/xlogdefs.h"

extern void verify_share(int pages);
extern void verify_begin(const char *buffers, Size size, XLogRecPtr lsn);
extern void verify_page(const char *page, XLogRecPtr lsn, size_t length, TimeLineID timeline);
extern void verify_mark_written(void);
extern bool verify_is_sealed(XLogRecPtr lsn);
extern bool verify_sealed_page_matches(const char *page, XLogRecPtr lsn);

#endif
