/*-------------------------------------------------------------------------
 *
 * placeholder.c
 *	  Keep a transaction invisible after core has ended it.
 *
 * A placeholder is a PGPROC that belongs to no process, like that of a prepared transaction.
 * While it advertises a transaction's XIDs, everyone treats that transaction as running,
 * whatever pg_xact and the transaction's own PGPROC say.
 *
 * The placeholders stay in the proc array, and only their XIDs change.  Adding and removing them
 * would wait for XidGenLock while holding ProcArrayLock.  The holder of XidGenLock can be waiting
 * for pg_wal, and every snapshot would then wait too.
 *
 * They have no database, or DROP DATABASE would mistake them for prepared transactions.  So they
 * hold back the xmin horizons of all databases, for as long as a commit takes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/compat.h"
#include "port/server.h"
#include "port/shmem.h"
#include "port/timer.h"
#include "postmaster/postmaster.h"
#include "running/running.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "unpatched/unpatched.h"

/* How long a commit waits for a placeholder before it does without, in milliseconds. */
#define CLAIM_TIMEOUT_MS 100

typedef struct Placeholder
{
	pg_atomic_uint32 uses; /* incremented at claim and release; odd while in use */
	PGPROC *proc;
	PGPROC *claimer; /* the last process to claim it; only a hint */
} pg_attribute_aligned(PG_CACHE_LINE_SIZE) Placeholder;

static struct
{
	Placeholder all[MAX_PLACEHOLDERS];
	ConditionVariable released;
} * shared;

static int count; /* how many placeholders there are; set in the postmaster */
static Placeholder *my_placeholder;

/*
 * Set up the placeholders, and add them to the proc array.
 *
 * Their PGPROCs come out of max_connections.  With more PGPROCs than its settings show, this
 * server could hold more locks than its standbys have room for.
 */
void
placeholder_share(bool has_ring)
{
	shared = shmem_share("nvwal placeholders", sizeof(*shared));
	if (shared == NULL)
		return;

	ConditionVariableInit(&shared->released);

	/* MAX_PLACEHOLDERS is in port/server.h, because pg_nvwal needs it too. */
	count = has_ring ? Min(MAX_PLACEHOLDERS, MaxConnections / 4) : 0;
	count = Min(count, (MaxConnections - compat_reserved_connections) / 2);
	for (int i = 0; i < count; i++)
	{
		PGPROC *proc = shared->all[i].proc = compat_take_free_proc();

		proc->statusFlags = PROC_AFFECTS_ALL_HORIZONS;
		ProcArrayAdd(proc);
	}
	if (count > 0)
		ereport(LOG,
				errmsg("nvwal takes %d of the %d connections that \"max_connections\" allows",
					   count, MaxConnections),
				errdetail(
					"Without the core hook, it needs them to keep commits invisible until they are durable."));
}

int
placeholder_count(void)
{
	return count;
}

/* Claim a free placeholder without waiting.  Returns false if there is none. */
static bool
try_to_claim(void)
{
	for (int i = 0; i < count && my_placeholder == NULL; i++)
	{
		Placeholder *candidate = &shared->all[(MyProcNumber + i) % count];
		uint32 uses = pg_atomic_read_u32(&candidate->uses);

		if (uses % 2 == 0 && pg_atomic_compare_exchange_u32(&candidate->uses, &uses, uses + 1))
			my_placeholder = candidate;
	}
	if (my_placeholder != NULL)
		my_placeholder->claimer = MyProc;
	return my_placeholder != NULL;
}

/*
 * Is a process that has claimed a placeholder waiting for a heavyweight lock?  Commits with a
 * NOTIFY queue for one lock after their claim.  Their placeholders are then released late, and
 * are not worth waiting for.
 */
static bool
claimer_is_waiting_for_lock(void)
{
	for (int i = 0; i < count; i++)
	{
		const PGPROC *claimer = shared->all[i].claimer;

		if (claimer != NULL && claimer->waitLock != NULL)
			return true;
	}
	return false;
}

/*
 * Claim a placeholder, waiting briefly if need be.  Returns false if none became free.  The wait
 * can be cancelled.  A successful claim is a full barrier, which session_locks.c relies on.
 */
bool
placeholder_claim(void)
{
	uint64 deadline;

	if (try_to_claim())
		return true;

	deadline = timer_now() + CLAIM_TIMEOUT_MS * UINT64CONST(1000000);
	ConditionVariablePrepareToSleep(&shared->released);
	while (!try_to_claim() && timer_now() < deadline && !claimer_is_waiting_for_lock())
		(void) ConditionVariableTimedSleep(&shared->released, CLAIM_TIMEOUT_MS, nvwal_wait.write);
	ConditionVariableCancelSleep();
	return my_placeholder != NULL;
}

/*
 * Copy our XIDs to the placeholder that we have claimed.
 *
 * ProcArrayLock only keeps the placeholder's pgxactoff from changing, so a shared lock is enough.
 * Our own PGPROC advertises the same XIDs until core takes that lock exclusively, so no reader's
 * result depends on which of these stores it sees.
 */
void
placeholder_copy_xids(void)
{
	PGPROC *proc = my_placeholder->proc;

	memcpy(proc->subxids.xids, MyProc->subxids.xids,
		   MyProc->subxidStatus.count * sizeof(TransactionId));

	/* A reader that sees the count must see the subtransactions, as in GetNewTransactionId(). */
	pg_write_barrier();
	LWLockAcquire(ProcArrayLock, LW_SHARED);
	ProcGlobal->subxidStates[proc->pgxactoff] = proc->subxidStatus = MyProc->subxidStatus;
	ProcGlobal->xids[proc->pgxactoff] = proc->xid = MyProc->xid;
	LWLockRelease(ProcArrayLock);
}

/*
 * Release our placeholder, which makes the transaction's outcome visible.  May be called in a
 * critical section.
 */
void
placeholder_release(void)
{
	PGPROC *proc = my_placeholder->proc;

	/*
	 * ProcArrayEndTransaction() clears the XIDs.  It also advances xactCompletionCount, which
	 * keeps backends from reusing a snapshot in which the transaction is running.
	 */
	if (TransactionIdIsValid(proc->xid))
	{
		ProcArrayEndTransaction(proc, proc->xid);

		/*
		 * If we led a group XID clear, core posted the semaphore of every member but MyProc.
		 * That includes the placeholder, on whose semaphore nobody waits, so reset it.
		 */
		PGSemaphoreReset(proc->sem);
	}
	pg_atomic_fetch_add_u32(&my_placeholder->uses, 1);
	my_placeholder = NULL;
	ConditionVariableSignal(&shared->released);
}

/*
 * Wait until each placeholder that is in use now has been released.
 *
 * Interrupts are held, so this just returns if the command is cancelled, or the postmaster has
 * died.  The command then fails at its next check for interrupts, before it has read a table.
 */
void
placeholder_wait_for_claimed(void)
{
	for (int i = 0; i < count; i++)
	{
		const uint32 uses = pg_atomic_read_u32(&shared->all[i].uses);

		while (uses % 2 == 1 && pg_atomic_read_u32(&shared->all[i].uses) == uses &&
			   !QueryCancelPending && !ProcDiePending)
			if (WaitLatch(NULL, WL_TIMEOUT | WL_POSTMASTER_DEATH, 1, nvwal_wait.write) &
				WL_POSTMASTER_DEATH)
				InterruptPending = ProcDiePending = true;
	}

	/* Order our reads of "uses" before the caller's next snapshot. */
	pg_memory_barrier();
}
