/*-------------------------------------------------------------------------
 *
 * row_locks.h
 *	  Remember which prepared transactions have locked no row.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ROW_LOCKS_H
#define NVWAL_ROW_LOCKS_H

extern void rowlocks_share(void);
extern void rowlocks_prepare(TransactionId xid);
extern bool rowlocks_are_ruled_out(TransactionId xid);

#endif
