/*-------------------------------------------------------------------------
 *
 * logical.c
 *	  Keep logical replication from depending on undrained WAL.
 *
 * What logical replication has seen on a primary, or confirmed to its publisher, is in
 * pg_wal.  So a lost ring leaves no subscriber ahead, and none with a hole.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "commit/logical.h"
#include "lifecycle/lifecycle.h"
#include "live/live.h"
#include "miscadmin.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "replication/origin.h"
#include "replication/slot.h"
#include "utils/snapmgr.h"

/* The end of the last commit that set out for a ring on a disk.  In shared memory. */
static pg_atomic_uint64 *announced;

/* Has this apply worker confirmed WAL since its last commit? */
static bool has_confirmed;

/* The end of this process's last commit that was to be durable. */
static XLogRecPtr own_commit;

void
logical_share(void)
{
	announced = shmem_share("nvwal logical", sizeof(*announced));
}

/* Without a lock: what was handed out before a slot existed is nothing to its consumer. */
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

/* Let decoding drain for a commit while that is still being written to the ring. */
void
logical_announce(XLogRecPtr upto)
{
	if (max_wal_senders == 0 || !logical_slot_exists())
		return;
	pg_atomic_monotonic_advance_u64(announced, upto);
	compat_wake_walsenders();
}

XLogRecPtr
logical_announced(void)
{
	return pg_atomic_read_u64(announced);
}

/* An apply worker that confirms each commit drains for each, and the ring is one write more. */
bool
logical_worker_would_drain(void)
{
	bool would = has_confirmed;

	has_confirmed = false;
	return would;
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
logical_note_own_commit(XLogRecPtr upto)
{
	own_commit = upto;
}

/*
 * This process is asking for the flush position.  If it may be applying changes, it is about to
 * confirm them, so note that.  Returns true if it leaves its commits to the WAL writer, as an
 * apply worker does by default.  It is then told what is drained, and waits for no drain.
 */
bool
logical_begin_confirming(void)
{
	static bool has_asked;

	/* With a snapshot, a trigger or the like is asking, as in any session. */
	if (!logical_may_be_applying() || ActiveSnapshotSet())
		return false;

	/* It resumes after what the last worker applied, and would confirm that unseen. */
	if (!has_asked)
		(void) drain_inserted();
	has_asked = has_confirmed = true;
	return synchronous_commit == SYNCHRONOUS_COMMIT_OFF &&
		   own_commit <= pg_atomic_read_u64(&nvwal_shared->positions.drained);
}
