/*-------------------------------------------------------------------------
 *
 * drain_request.c
 *	  Let a query wait for a drain in a way that can be cancelled.
 *
 * Neither an fsync nor a wait for WALWriteLock can be interrupted.  A query that made them itself
 * would hang for as long as the disk of pg_wal does, whatever its statement_timeout.  So it asks
 * the watchdog to drain, and sleeps on a condition variable until that is done.  If there is no
 * watchdog, the query drains by itself.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "running/running.h"
#include "storage/condition_variable.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/pquery.h"

/* How long a query waits for the watchdog before it wakes the WAL writer too. */
#define WATCHDOG_WAIT_MS 50

static struct
{
	Latch *volatile watchdog; /* NULL while there is none */
	pg_atomic_uint32 is_requested;
	ConditionVariable served;
} * shared;

void
drain_request_share(void)
{
	shared = shmem_share("nvwal drain requests", sizeof(*shared));
	if (shared != NULL)
		ConditionVariableInit(&shared->served);
}

static void
stop_serving(int code, Datum arg)
{
	shared->watchdog = NULL;
	ConditionVariableBroadcast(&shared->served);
}

/* The watchdog calls this once, and then drain_request_serve() whenever it wakes up. */
void
drain_request_listen(void)
{
	before_shmem_exit(stop_serving, 0);
	shared->watchdog = MyLatch;
}

/* Drain if any query has asked for it, and wake the waiters. */
void
drain_request_serve(void)
{
	if (pg_atomic_exchange_u32(&shared->is_requested, false) == false)
		return;
	drain_committed();
	ConditionVariableBroadcast(&shared->served);
}

static bool
is_undrained(XLogRecPtr upto)
{
	return RecoveryInProgress() ? ring_may_have_marker() && drain_standby_is_needed(upto) :
								  XLogNeedsFlush(upto);
}

/* Ask the watchdog to drain, and sleep until "upto" is drained or there is no watchdog. */
static void
wait_for_watchdog(XLogRecPtr upto)
{
	Latch *watchdog;

	ConditionVariablePrepareToSleep(&shared->served);
	while (is_undrained(upto) && (watchdog = shared->watchdog) != NULL)
	{
		pg_atomic_write_u32(&shared->is_requested, true);
		SetLatch(watchdog);

		/*
		 * After a timeout, ask the WAL writer to flush too.  The watchdog may be stuck on the
		 * data directory's volume, while that of pg_wal still works.
		 */
		if (ConditionVariableTimedSleep(&shared->served, WATCHDOG_WAIT_MS, nvwal_wait.drain) &&
			!RecoveryInProgress())
			XLogSetAsyncXactLSN(upto);
	}
	ConditionVariableCancelSleep();

	/* The sleep may have consumed a latch wakeup that our caller is about to wait for. */
	SetLatch(MyLatch);
}

/*
 * Wait until the WAL before "upto" is synced in pg_wal.  A query leaves the work to the watchdog,
 * so that it can be cancelled meanwhile.  Other callers drain by themselves, and so does a query
 * if there is no watchdog.
 */
void
drain_request_wait(XLogRecPtr upto)
{
	if ((ActivePortal != NULL || IsParallelWorker()) && INTERRUPTS_CAN_BE_PROCESSED() &&
		is_undrained(upto))
		wait_for_watchdog(upto);
	if (!RecoveryInProgress())
		XLogFlush(upto);
	else if (is_undrained(upto))
		drain_committed();
}
