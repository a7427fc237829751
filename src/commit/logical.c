/*-------------------------------------------------------------------------
 *
 * logical.c
 *	  Keep logical replication from depending on undrained WAL.
 *
 * A subscriber cannot be rewound.  So a primary decodes only WAL that is in pg_wal, and a
 * subscriber confirms to its publisher only what is in its own pg_wal.  A lost ring then leaves no
 * subscriber ahead of its publisher, and none without changes that it has confirmed.  The
 * exception is a subscriber that a synchronous standby feeds: see standby_may_see_undrained().
 *
 * This file recognizes the processes concerned.  visibility.c and commit.c act on that.  It also
 * tells logical walsenders of a commit early, if the ring is on a disk.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "commit/internal.h"
#include "miscadmin.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "replication/origin.h"
#include "replication/slot.h"
#include "running/running.h"
#include "utils/snapmgr.h"

/* The highest position passed to logical_announce_commit().  In shared memory. */
static pg_atomic_uint64 *announced;

/* Has this apply worker confirmed WAL since its last commit? */
static bool has_confirmed;

/* The end of this process's last commit that was not asynchronous. */
static XLogRecPtr last_own_commit_end;

void
logical_share(void)
{
	announced = shmem_share("nvwal logical", sizeof(*announced));
}

/*
 * Is there a logical replication slot?  This takes no lock.  It may miss a slot that is just
 * being created, but that slot's consumer has no use for a position from before it existed.
 */
bool
logical_slot_exists(void)
{
	for (int i = 0; i < max_replication_slots; i++)
	{
		volatile ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (slot->in_use && SlotIsLogical(slot))
			return true;
	}
	return false;
}

/*
 * Tell logical walsenders of a commit that is about to be written to a ring on a disk.  They need
 * it drained, and can start that while the ring's write is in progress.
 */
void
logical_announce_commit(XLogRecPtr upto)
{
	if (max_wal_senders == 0 || !logical_slot_exists())
		return;
	pg_atomic_monotonic_advance_u64(announced, upto);
	compat_wake_walsenders();
}

XLogRecPtr
logical_announced_lsn(void)
{
	return pg_atomic_read_u64(announced);
}

/*
 * Has this apply worker asked for the flush position since its last commit?  Clears that flag.  A
 * worker that confirms every commit drains for each, so the ring would only add a write.
 */
bool
logical_test_and_clear_confirmed(void)
{
	bool was_confirmed = has_confirmed;

	has_confirmed = false;
	return was_confirmed;
}

/*
 * Might this process be applying changes from another server?  It would then confirm to that
 * server whatever it takes to be durable here.  Extensions such as pglogical have apply workers
 * of their own, so any background worker with a database counts, and so does any session with
 * a replication origin.
 */
bool
logical_may_be_applying(void)
{
	return (MyBackendType == B_BG_WORKER && OidIsValid(MyDatabaseId)) ||
		   replorigin_session_origin != InvalidRepOriginId;
}

void
logical_remember_own_commit(XLogRecPtr upto)
{
	last_own_commit_end = upto;
}

/*
 * Called when this process asks for the flush position.  If it may be applying changes, assume
 * that it is about to confirm them to its publisher, and remember that.
 *
 * Returns true if the process should be told only how far pg_wal is synced, and not wait for a
 * drain.  That is so if it commits asynchronously, as an apply worker does by default, and its
 * last synchronous commit is already drained.
 */
bool
logical_begin_confirming(void)
{
	static bool has_drained_once;

	/* With an active snapshot, the caller is SQL code such as a trigger, not the apply loop. */
	if (!logical_may_be_applying() || ActiveSnapshotSet())
		return false;

	/*
	 * A new worker resumes after the commits of its predecessor.  It confirms those too, though
	 * they may be undrained.  So drain at the first call.
	 */
	if (!has_drained_once)
		(void) drain_inserted();
	has_drained_once = has_confirmed = true;
	return synchronous_commit == SYNCHRONOUS_COMMIT_OFF &&
		   last_own_commit_end <= pg_atomic_read_u64(&nvwal_shared->positions.drained);
}
