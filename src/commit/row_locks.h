/*-------------------------------------------------------------------------
 *
 * row_locks.h
 *	  Remember which prepared transactions have locked no row.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ROW_LOCKS_H
#define NVWAL_ROW_LOCKS_H

extern void row_locks_share(void);
extern void row_locks_record_prepare(TransactionId xid);
extern bool row_locks_known_absent(TransactionId xid);

#endif
