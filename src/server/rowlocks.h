/*-------------------------------------------------------------------------
 *
 * rowlocks.h
 *	  Remember which prepared transactions have locked no row.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ROWLOCKS_H
#define NVWAL_ROWLOCKS_H

extern void rowlocks_note(void);
extern void rowlocks_prepare(TransactionId xid);
extern bool rowlocks_are_ruled_out(TransactionId xid);

#endif
