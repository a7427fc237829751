/*-------------------------------------------------------------------------
 *
 * restore.h
 *	  Copy the WAL of a ring into the segment files.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RESTORE_H
#define NVWAL_RESTORE_H

#include "ring/ringfile.h"

extern void restore_ring(RingFile *ring, XLogRecPtr redo, bool archiving);

#endif
