/*-------------------------------------------------------------------------
 *
 * format.h
 *	  The interface for reading one format of ring file.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FORMAT_H
#define NVWAL_FORMAT_H

#include "ring/ringfile.h"

typedef struct RingFormat
{
	/* Fill in start, end and the pieces of a locked file, or reject it. */
	void (*read)(RingFile *file);

	/* Set the end, and recompute the pieces.  NULL if a checksum covers the end. */
	void (*move_end)(RingFile *file, XLogRecPtr end);

	/* Durably empty it, at "lsn".  Returns false with errno set on failure. */
	bool (*empty)(const RingFile *file, XLogRecPtr lsn);

	/* Might a file without a valid header be of this format, and hold WAL? */
	bool (*may_hold_wal)(const RingFile *file);

	/* Is the file's "start" always past a checkpoint's record before pg_control names it? */
	bool start_always_passes_checkpoint;
} RingFormat;

extern const RingFormat flat_format;  /* flat/read.c */
extern const RingFormat block_format; /* block/read.c */

#endif
