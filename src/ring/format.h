/*-------------------------------------------------------------------------
 *
 * format.h
 *	  The interface to a format of ring files at rest.  Private to this folder.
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

	/* If no checksum covers its end: set the end and the pieces anew. */
	void (*move_end)(RingFile *file, XLogRecPtr end);

	/* Durably empty it, at "lsn".  Returns false with errno set on failure. */
	bool (*empty)(const RingFile *file, XLogRecPtr lsn);

	/* Might a file without a valid header be of this format, and hold WAL? */
	bool (*may_hold_wal)(const RingFile *file);

	/* Does "start" pass each checkpoint's record before pg_control names that? */
	bool start_is_prompt;
} RingFormat;

#endif
