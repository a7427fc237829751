/*-------------------------------------------------------------------------
 *
 * session_locks.c
 *	  Keep ring commits out of the way of CREATE INDEX CONCURRENTLY.
 *
 * That command calls WaitForLockers() to wait for the table's writers, and then takes a snapshot
 * in which it expects their rows.  But WaitForLockers() skips a writer whose PGPROC has been
 * cleared, though a placeholder may still keep its rows invisible.  The index would lack them.
 *
 * Such a command holds a session-level lock on its table from one transaction to the next.  So the
 * rule is: while any process holds such a lock, a commit that has a lock on the same relation does
 * not use the ring.  VACUUM's session locks do not count.
 *
 * The process lists its relations in shared memory, and then waits for the placeholders that are
 * in use.  A commit claims its placeholder, and then reads the list.  Each has a full barrier
 * between its two steps, so at least one of them sees the other.
 *
 * That wait cannot deadlock.  After its claim, a commit takes only the lock that orders
 * notifications, and perhaps weak locks on catalogs.  A process that waits here holds nothing
 * that conflicts with those.
 *
 * DETACH PARTITION CONCURRENTLY waits for lockers with no session lock.  It needs no guard,
 * because it goes on to lock the partition exclusively.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "unpatched/unpatched.h"
#include "utils/resowner.h"

#define MAX_LISTED 128

typedef struct LockedRelation
{
	int owner; /* a process number */
	LOCKTAG relation;
} LockedRelation;

static struct
{
	pg_atomic_uint32 processes; /* how many have session locks; read without list_lock */
	int overflowed;				/* how many of those found the list full */
	int count;
	LockedRelation list[MAX_LISTED];
} * shared;

static LWLock *list_lock;

static bool is_listed;
static bool has_overflowed;
static bool was_vacuum;

void
session_locks_share(void)
{
	shared = shmem_share("nvwal session locks", sizeof(*shared));
	if (shared == NULL)
		RequestNamedLWLockTranche("NvwalSessionLocks", 1);
	else
		list_lock = &GetNamedLWLockTranche("NvwalSessionLocks")->lock;
}

/*
 * Does this transaction have a lock on a relation that is in the list?  If the list has
 * overflowed, assume that it does.
 */
bool
session_locks_conflict(void)
{
	bool conflicts;

	if (pg_atomic_read_u32(&shared->processes) == 0)
		return false;

	LWLockAcquire(list_lock, LW_SHARED);
	conflicts = shared->overflowed > 0;
	for (int i = 0; i < shared->count && !conflicts; i++)
		conflicts = compat_holds_any_lock(&shared->list[i].relation);
	LWLockRelease(list_lock);
	return conflicts;
}

/*
 * Between transactions, find the relations that we still have locked.  Stores up to "max_count" of
 * them, and returns how many there are, which may be more.
 *
 * Nobody adds to our lists of locks at this time, so an empty one can be skipped without locking.
 * The lists lack fast-path locks, but the session lock of a CONCURRENTLY command is too strong for
 * the fast path.
 *
 * We leave out a relation that we hold in AccessExclusiveLock mode, as VACUUM FULL does.  No
 * commit on that relation can be pending, since a commit keeps its locks longer than its
 * placeholder.
 */
static int
find_session_locked_relations(LOCKTAG *found, int max_count)
{
	int count = 0;

	for (int partition = 0; partition < NUM_LOCK_PARTITIONS; partition++)
	{
		dlist_head *held = (dlist_head *) &MyProc->myProcLocks[partition];
		dlist_iter iter;

		if (dlist_is_empty(held))
			continue;
		LWLockAcquire(LockHashPartitionLockByIndex(partition), LW_SHARED);
		dlist_foreach(iter, held)
		{
			const PROCLOCK *entry = (PROCLOCK *) ((char *) iter.cur - offsetof(PROCLOCK, procLink));

			if (entry->tag.myLock->tag.locktag_type == LOCKTAG_RELATION &&
				(entry->holdMask & LOCKBIT_ON(AccessExclusiveLock)) == 0 && count++ < max_count)
				found[count - 1] = entry->tag.myLock->tag;
		}
		LWLockRelease(LockHashPartitionLockByIndex(partition));
	}
	return count;
}

/* Replace this process's entries in the list. */
static void
publish_relations(const LOCKTAG *relations, int count)
{
	LWLockAcquire(list_lock, LW_EXCLUSIVE);
	for (int i = shared->count - 1; i >= 0; i--)
		if (shared->list[i].owner == MyProcNumber)
			shared->list[i] = shared->list[--shared->count];

	shared->overflowed -= has_overflowed;
	has_overflowed = count > MAX_LISTED - shared->count;
	shared->overflowed += has_overflowed;
	for (int i = 0; i < count && !has_overflowed; i++)
		shared->list[shared->count++] = (LockedRelation){MyProcNumber, relations[i]};

	/* A full barrier, between listing the relations and looking at the placeholders. */
	pg_atomic_fetch_add_u32(&shared->processes, (count > 0) - is_listed);
	is_listed = count > 0;
	LWLockRelease(list_lock);
}

static void
unlist_at_exit(int code, Datum arg)
{
	if (is_listed)
		publish_relations(NULL, 0);
}

/*
 * Remember whether the committing transaction is VACUUM's.  VACUUM holds a session lock while it
 * goes on to the TOAST table, but never calls WaitForLockers(), so it need not be listed.
 */
static void
remember_vacuum(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		was_vacuum = (MyProc->statusFlags & PROC_IN_VACUUM) != 0;
}

/*
 * Once a top-level transaction has released its locks, list the relations that are still locked.
 * If there are any, wait for the commits that may have missed the list.
 */
static void
after_transaction(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	static bool will_unlist_at_exit;
	static LOCKTAG relations[MAX_LISTED];
	int count;

	if (phase != RESOURCE_RELEASE_AFTER_LOCKS ||
		CurrentResourceOwner != TopTransactionResourceOwner)
		return;

	/* An abort has released the session's locks on relations too. */
	count = is_commit && !was_vacuum ? find_session_locked_relations(relations, MAX_LISTED) : 0;
	if (count > 0 || is_listed)
		publish_relations(relations, count);
	if (count == 0)
		return;

	if (!will_unlist_at_exit)
		on_shmem_exit(unlist_at_exit, 0);
	will_unlist_at_exit = true;
	placeholder_wait_for_claimed();
}

void
session_locks_install(void)
{
	RegisterXactCallback(remember_vacuum, NULL);
	RegisterResourceReleaseCallback(after_transaction, NULL);
}
