/*-------------------------------------------------------------------------
 *
 * commit.h
 *	  A primary's commits, and what others may see of them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_COMMIT_H
#define NVWAL_COMMIT_H

#include "access/xlogdefs.h"
#include "access/xlogreader.h"

extern void commit_share(void);
extern bool commit_persist(XLogRecPtr upto, TransactionId prepared, bool must_flush);
extern void commit_finish(XLogRecPtr upto);
extern XLogRecPtr commit_persisted(void);

/* read_wal.c */
extern bool reader_read(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count,
						TimeLineID timeline, WALReadError *error);

#endif
