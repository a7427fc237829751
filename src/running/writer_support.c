/*-------------------------------------------------------------------------
 *
 * writer_support.c
 *	  The services that the server provides to a ring's writer.
 *
 * This implements RingHost, whose functions are described in ring/writer.h: access to the WAL,
 * the copy lock, a way to wait for another process's write, and a clock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "port/compat.h"
#include "port/server.h"
#include "port/shmem.h"
#include "port/timer.h"
#include "running/internal.h"
#include "running/running.h"
#include "settings/settings.h"
#include "utils/wait_event.h"

static pg_atomic_uint32 *gates; /* in shared memory */

void
writer_support_share(void)
{
	gates = shmem_share("nvwal gates", RING_MAX_WRITES * sizeof(*gates));
}

static XLogRecPtr
await_insertions(XLogRecPtr upto)
{
	return server->await_insertions(upto);
}

/* Copy WAL into "buf", a page at a time.  Returns false if a page cannot be read. */
static bool
read_wal(char *buf, XLogRecPtr lsn, size_t count)
{
	for (size_t done = 0, part; done < count; done += part)
	{
		part = Min(count - done, XLOG_BLCKSZ - (lsn + done) % XLOG_BLCKSZ);
		if (!server->read_page(buf + done, lsn + done, part, nvwal_shared->timeline))
			return false;
	}
	return true;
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

/*
 * A gate lets processes sleep until another process has finished a write to the ring.  The
 * writing process closes the gate before its write, and opens it afterwards.
 *
 * A gate is a futex with one of these values.  We use a futex because a wait for an LWLock cannot
 * time out, and latches cost more.  GATE_AWAITED means closed, with sleepers to wake.
 */
enum
{
	GATE_OPEN,
	GATE_CLOSED,
	GATE_AWAITED,
};

/* Sleep until the gate opens, or for at most a quarter of the stall timeout. */
static void
wait_at_gate(int gate)
{
	const struct timespec timeout = {.tv_sec = RING_STALL_TIMEOUT_NS / 4 / SECOND,
									 .tv_nsec = RING_STALL_TIMEOUT_NS / 4 % SECOND};
	pg_atomic_uint32 *word = &gates[gate];
	uint32 seen = GATE_CLOSED;

	if (!pg_atomic_compare_exchange_u32(word, &seen, GATE_AWAITED) && seen == GATE_OPEN)
		return;
	pgstat_report_wait_start(nvwal_wait.write);
	(void) syscall(SYS_futex, word, FUTEX_WAIT, GATE_AWAITED, &timeout);
	pgstat_report_wait_end();
}

/* Close the gate.  If its previous user has yet to open it, wait for that first. */
static void
close_gate(int gate)
{
	uint32 seen = GATE_OPEN;

	for (; !pg_atomic_compare_exchange_u32(&gates[gate], &seen, GATE_CLOSED); seen = GATE_OPEN)
		wait_at_gate(gate);
}

static void
open_gate(int gate)
{
	pg_atomic_uint32 *word = &gates[gate];

	if (pg_atomic_exchange_u32(word, GATE_OPEN) == GATE_AWAITED)
		(void) syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static int
max_writes(void)
{
	return settings.max_writes;
}

static DeviceSpeed
drain_speed(void)
{
	return nvwal_shared->drain_speed;
}

static void
yield(void)
{
	(void) sched_yield();
}

const RingHost ring_host = {
	.await = await_insertions,
	.read = read_wal,
	.is_active = ring_is_active,
	.lock = lock,
	.unlock = unlock,
	.begin_persist = begin_persist,
	.close_gate = close_gate,
	.open_gate = open_gate,
	.wait_at_gate = wait_at_gate,
	.max_writes = max_writes,
	.drain_speed = drain_speed,
	.now = timer_now,
	.yield = yield,
};
