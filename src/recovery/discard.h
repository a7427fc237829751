/*-------------------------------------------------------------------------
 *
 * discard.h
 *	  Remove what refers to WAL that was lost with a ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DISCARD_H
#define NVWAL_DISCARD_H

#include "access/xlogdefs.h"

/* What subscribers may have seen of the lost WAL. */
typedef enum Decoded
{
	DECODED_NOTHING_LOST, /* they saw only drained WAL */
	DECODED_FOR_GOOD,	  /* new WAL will replace it, so all logical slots go */
	DECODED_MAY_RETURN,	  /* a repair may bring it back, and decides as it ends */
} Decoded;

extern char *discard_beyond(XLogRecPtr end_of_wal, XLogRecPtr floor, Decoded decoded, bool dry_run);
extern void discard_all_snapshots(void);

#endif
