/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of this folder share only among themselves.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_COMMIT_INTERNAL_H
#define NVWAL_COMMIT_INTERNAL_H

#include "access/xlogdefs.h"

/* logical.c */
extern void logical_share(void);
extern void logical_announce_commit(XLogRecPtr upto);
extern XLogRecPtr logical_announced_lsn(void);
extern bool logical_test_and_clear_confirmed(void);
extern bool logical_slot_exists(void);
extern bool logical_may_be_applying(void);
extern void logical_remember_own_commit(XLogRecPtr upto);
extern bool logical_begin_confirming(void);

/* row_locks.c */
extern void row_locks_share(void);
extern void row_locks_record_prepare(TransactionId xid);
extern bool row_locks_known_absent(TransactionId xid);

#endif
