/*-------------------------------------------------------------------------
 *
 * reader.h
 *	  Serve WAL readers from the buffers where possible.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_READER_H
#define NVWAL_READER_H

#include "access/xlogreader.h"

extern bool reader_read(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count,
						TimeLineID timeline, WALReadError *error);

#endif
