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

extern bool commit_persist(XLogRecPtr upto);
extern bool commit_persist_two_phase(XLogRecPtr upto, TransactionId xid);
extern void commit_finish(XLogRecPtr upto, bool flushed);
extern XLogRecPtr commit_persisted(bool for_others);

#endif
