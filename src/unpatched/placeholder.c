/*-------------------------------------------------------------------------
 *
 * placeholder.c
 *	  Keep a transaction invisible after core has ended it.
 *
 * A placeholder is a PGPROC that belongs to no process, like that of a prepared transaction.  While
 * it shows a transaction's XIDs, everyone takes that transaction for running, whatever pg_xact and
 * the transaction's own PGPROC say.
 *
 * The placeholders stay in the proc array, and only their XIDs change.  Adding and removing them
 * would wait for XidGenLock while holding ProcArrayLock.  The holder of XidGenLock can be waiting
 * for pg_wal, and every snapshot would then wait too.
 *
 * They have no database, or DROP DATABASE would take them for prepared transactions.  So they hold
 * back the horizons of all databases, for as long as a commit takes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "live/live.h"
#include "port/compat.h"
#include "port/server.h"
#include "port/shmem.h"
#include "port/timer.h"
#include "postmaster/postmaster.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "unpatched/placeholder.h"

/* How long a commit waits for a placeholder before it does without, in milliseconds. */
#define CLAIM_TIMEOUT_MS 100

typedef struct Placeholder
{
	pg_atomic_uint32 uses; /* raised by each claim and each release, so odd while in use */
	PGPROC *proc;
	PGPROC *claimer; /* the last, and only a hint */
} pg_attribute_aligned(PG_CACHE_LINE_SIZE) Placeholder;

static struct
{
	Placeholder all[MAX_PLACEHOLDERS];
	ConditionVariable released;
} * shared;

static int count; /* set in the postmaster */
static Placeholder *claimed;

/*
 * They come out of max_connections.  More PGPROCs than the settings show would let this server
 * hold more locks than its standbys have room for.
 */
void
placeholder_share(bool has_ring)
{
	shared = shmem_share("nvwal placeholders", sizeof(*shared));
	if (shared == NULL)
		return;

	ConditionVariableInit(&shared->released);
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

static bool
try_to_claim(void)
{
	for (int i = 0; i < count && claimed == NULL; i++)
	{
		Placeholder *candidate = &shared->all[(MyProcNumber + i) % count];
		uint32 uses = pg_atomic_read_u32(&candidate->uses);

		if (uses % 2 == 0 && pg_atomic_compare_exchange_u32(&candidate->uses, &uses, uses + 1))
			claimed = candidate;
	}
	if (claimed != NULL)
		claimed->claimer = MyProc;
	return claimed != NULL;
}

/*
 * Commits with a NOTIFY queue for one lock after their claim, so their placeholders come
 * free late.
 */
static bool
claimers_are_queueing(void)
{
	for (int i = 0; i < count; i++)
	{
		const PGPROC *claimer = shared->all[i].claimer;

		if (claimer != NULL && claimer->waitLock != NULL)
			return true;
	}
	return false;
}

/* Returns false if none came free in time.  Otherwise a full barrier.  Can be cancelled. */
bool
placeholder_claim(void)
{
	uint64 deadline;

	if (try_to_claim())
		return true;

	deadline = timer_now() + CLAIM_TIMEOUT_MS * UINT64CONST(1000000);
	ConditionVariablePrepareToSleep(&shared->released);
	while (!try_to_claim() && timer_now() < deadline && !claimers_are_queueing())
		(void) ConditionVariableTimedSleep(&shared->released, CLAIM_TIMEOUT_MS, nvwal_wait.write);
	ConditionVariableCancelSleep();
	return claimed != NULL;
}

/*
 * Copy our XIDs to the placeholder that we have claimed.  The lock only keeps its place in the
 * arrays from moving.  It can be shared, because our own PGPROC shows the same XIDs until core
 * takes it exclusively, so no reader's result depends on which of these stores it sees.
 */
void
placeholder_show_transaction(void)
{
	PGPROC *proc = claimed->proc;

	memcpy(proc->subxids.xids, MyProc->subxids.xids,
		   MyProc->subxidStatus.count * sizeof(TransactionId));

	/* A reader that sees the count must see the subtransactions, as in GetNewTransactionId(). */
	pg_write_barrier();
	LWLockAcquire(ProcArrayLock, LW_SHARED);
	ProcGlobal->subxidStates[proc->pgxactoff] = proc->subxidStatus = MyProc->subxidStatus;
	ProcGlobal->xids[proc->pgxactoff] = proc->xid = MyProc->xid;
	LWLockRelease(ProcArrayLock);
}

/* Let everyone see how the transaction has ended.  May be called in a critical section. */
void
placeholder_release(void)
{
	PGPROC *proc = claimed->proc;

	/* This also keeps backends from reusing a snapshot in which the transaction is running. */
	if (TransactionIdIsValid(proc->xid))
	{
		ProcArrayEndTransaction(proc, proc->xid);

		/* If we cleared a group of PGPROCs, core woke each but our own, the placeholder too. */
		PGSemaphoreReset(proc->sem);
	}
	pg_atomic_fetch_add_u32(&claimed->uses, 1);
	claimed = NULL;
	ConditionVariableSignal(&shared->released);
}

/*
 * Wait until each placeholder that is in use now has been released.  Interrupts are held, so this
 * just returns when the command is cancelled, or the postmaster has died.  It then fails before it
 * has read a page of a table.
 */
void
placeholder_wait_for_current(void)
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
	pg_memory_barrier();
}
