/*-------------------------------------------------------------------------
 *
 * row_locks.c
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
#include "commit/row_locks.h"
#include "port/atomics.h"
#include "port/hook.h"
#include "port/shmem.h"

#define ENTRIES 4096

static pg_atomic_uint32 *without_locks; /* in shared memory */

void
rowlocks_share(void)
{
	without_locks = shmem_share("nvwal prepared transactions", ENTRIES * sizeof(*without_locks));
}

void
rowlocks_prepare(TransactionId xid)
{
	pg_atomic_write_u32(&without_locks[xid % ENTRIES],
						MyXactFlags & XACT_FLAGS_LOCKEDROW ? InvalidTransactionId : xid);
}

bool
rowlocks_are_ruled_out(TransactionId xid)
{
	return pg_atomic_read_u32(&without_locks[xid % ENTRIES]) == xid;
}
