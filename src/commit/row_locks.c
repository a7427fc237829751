/*-------------------------------------------------------------------------
 *
 * row_locks.c
 *	  Remember which prepared transactions have locked no row.
 *
 * Once a transaction is over, anyone may clear its row locks with a hint bit, which does not wait
 * for pg_wal.  If an ordinary commit record is lost with the ring, its transaction counts as
 * aborted, and needs no locks.  But a lost COMMIT PREPARED leaves the transaction prepared, and
 * it still needs them.
 *
 * So COMMIT PREPARED uses the ring only if its transaction is known to have locked no row.
 * PREPARE records such XIDs in a small array, indexed by XID.  An entry that is overwritten, or
 * lost in a restart, only costs a flush of pg_wal.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "commit/internal.h"
#include "port/atomics.h"
#include "port/hook.h"
#include "port/shmem.h"

#define NUM_ENTRIES 4096

static pg_atomic_uint32 *xids_without_locks; /* in shared memory */

void
row_locks_share(void)
{
	xids_without_locks = shmem_share("nvwal prepared transactions",
									 NUM_ENTRIES * sizeof(*xids_without_locks));
}

/* At PREPARE TRANSACTION, record whether the current transaction has locked a row. */
void
row_locks_record_prepare(TransactionId xid)
{
	pg_atomic_write_u32(&xids_without_locks[xid % NUM_ENTRIES],
						MyXactFlags & XACT_FLAGS_LOCKEDROW ? InvalidTransactionId : xid);
}

/* Is this prepared transaction known to have locked no row? */
bool
row_locks_known_absent(TransactionId xid)
{
	return pg_atomic_read_u32(&xids_without_locks[xid % NUM_ENTRIES]) == xid;
}
