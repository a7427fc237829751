/*-------------------------------------------------------------------------
 *
 * rowlocks.c
 *	  Remember which prepared transactions have locked no row.
 *
 * Once a transaction is over, anyone may clear its row locks with a hint bit, which does not
 * wait for pg_wal.  An ordinary commit that is lost with the ring is aborted, so that does no
 * harm.  But a lost COMMIT PREPARED leaves the transaction prepared, and it needs its locks.
 * So that commit uses the ring only if its entry here is still there.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "server/rowlocks.h"
#include "server/shmem.h"

/* When the last transaction of this process that locked a row began. */
static TimestampTz last_locker;

static pg_atomic_uint32 *
entry_of(TransactionId xid)
{
	return &nvwal_shared
				->prepared_without_locks[xid % lengthof(nvwal_shared->prepared_without_locks)];
}

/* It may have no ID yet, and may never need one. */
void
rowlocks_note(void)
{
	last_locker = GetCurrentTransactionStartTimestamp();
}

void
rowlocks_prepare(TransactionId xid)
{
	pg_atomic_write_u32(entry_of(xid), GetCurrentTransactionStartTimestamp() == last_locker ?
										   InvalidTransactionId :
										   xid);
}

bool
rowlocks_are_ruled_out(TransactionId xid)
{
	return pg_atomic_read_u32(entry_of(xid)) == xid;
}
