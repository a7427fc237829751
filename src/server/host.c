/*-------------------------------------------------------------------------
 *
 * host.c
 *	  The server, as a ring's writer sees it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sched.h>

#include "port/compat.h"
#include "server/host.h"
#include "server/settings.h"
#include "server/shmem.h"
#include "utils/wait_event.h"

static bool
read_buffers(char *buf, XLogRecPtr lsn, size_t count)
{
	return WALReadFromBuffers(buf, lsn, count, nvwal_shared->timeline) == count;
}

static bool
lock(bool insist)
{
	if (!insist)
		return LWLockAcquireOrWait(nvwal_copy_lock, LW_EXCLUSIVE);
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	return true;
}

static void
unlock(void)
{
	LWLockRelease(nvwal_copy_lock);
}

static void
begin_persist(void)
{
	pgstat_report_wait_start(nvwal_wait.persist);
}

static void
close_gate(int gate)
{
	LWLockAcquire(&nvwal_gates[gate].lock, LW_EXCLUSIVE);
}

static void
open_gate(int gate)
{
	LWLockRelease(&nvwal_gates[gate].lock);
}

static void
wait_at_gate(int gate)
{
	if (LWLockAcquireOrWait(&nvwal_gates[gate].lock, LW_SHARED))
		open_gate(gate);
}

static int
max_writes(void)
{
	return settings.max_writes;
}

static uint64
now(void)
{
	instr_time time;

	INSTR_TIME_SET_CURRENT(time);
	return INSTR_TIME_GET_NANOSEC(time);
}

static void
yield(void)
{
	(void) sched_yield();
}

const RingHost ring_host = {
	.await = XLogWaitForInsertions,
	.read = read_buffers,
	.is_active = ring_is_active,
	.lock = lock,
	.unlock = unlock,
	.begin_persist = begin_persist,
	.close_gate = close_gate,
	.open_gate = open_gate,
	.wait_at_gate = wait_at_gate,
	.max_writes = max_writes,
	.now = now,
	.yield = yield,
	.redo = GetRedoRecPtr,
};
