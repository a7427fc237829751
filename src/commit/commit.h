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
#include "stats/stats.h"

extern void commit_share(void);
extern Fallback commit_fallback_reason(void);
extern bool commit_accept(XLogRecPtr upto, TransactionId prepared, bool must_flush);
extern void commit_persist(XLogRecPtr upto, bool wait_for_standbys);

/* statements.c */
extern void statements_install(void);

/* visibility.c */
extern XLogRecPtr visibility_durable_lsn(void);

/* read_wal.c */
extern bool read_wal_for_reader(XLogReaderState *state, char *buf, XLogRecPtr lsn, Size count,
								TimeLineID timeline, WALReadError *error);

#endif
