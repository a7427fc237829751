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

extern char *discard_beyond(XLogRecPtr end_of_wal, bool was_decoded, bool dry_run);

#endif
