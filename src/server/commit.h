/*-------------------------------------------------------------------------
 *
 * commit.h
 *	  Make a commit durable in the ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_COMMIT_H
#define NVWAL_COMMIT_H

#include "access/xlogdefs.h"

extern bool commit_persist(XLogRecPtr upto, TransactionId prepared, bool must_flush);
extern void commit_finish(XLogRecPtr upto);
extern XLogRecPtr commit_persisted(bool for_others);

#endif
