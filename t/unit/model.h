/*
 * The server around a ring, for the crash simulators.  Its processes are
 * coroutines, which a seeded scheduler switches at every step().
 */
#ifndef MODEL_H
#define MODEL_H

#include <ucontext.h>

#include "common/pg_prng.h"
#include "ring/writer.h"

#define MAX_COMMITTERS 8
#define MAX_PROCESSES (MAX_COMMITTERS + 2)
#define STACK_SIZE ((size_t) 256 * 1024)

typedef struct Process
{
	ucontext_t context;
	XLogRecPtr inserting_at; /* or 0 */
	bool done;
} Process;

static pg_prng_state prng;
static Process processes[MAX_PROCESSES];
static Process *current = &processes[0];
static ucontext_t scheduler;
static bool scheduling;
static int committers_left;
static uint32 most_records = 30; /* of one committer, in one run() */

static RingPositions positions;
static Ring ring = {.positions = &positions};
static bool marker;
static bool active = true;
static bool copy_lock;
static bool wal_write_lock;
static TimeLineID timeline;
static XLogRecPtr reserved;
static XLogRecPtr synced;	 /* in pg_wal */
static XLogRecPtr published; /* core's Flush pointer */
static XLogRecPtr acknowledged;

/* Each simulator has these: what can happen to its medium, and how a record is inserted. */
static void disturb(void);
static XLogRecPtr insert(void);

static uint32
pick(uint32 count)
{
	return pg_prng_uint64_range(&prng, 0, count - 1);
}

static char
wal_byte(XLogRecPtr lsn)
{
	return (char) (((lsn + ((uint64) timeline << 40)) * UINT64CONST(0x9E3779B97F4A7C15)) >> 56);
}

static void
require(bool condition, const char *what)
{
	if (condition)
		return;
	printf("violated: %s\n", what);
	exit(1);
}

/* Anything can happen here: a crash, or another process's turn. */
static void
step(void)
{
	disturb();
	if (scheduling)
		swapcontext(&current->context, &scheduler);
}

static XLogRecPtr
finished_upto(void)
{
	XLogRecPtr upto = reserved;

	for (int i = 0; i < MAX_PROCESSES; i++)
		if (processes[i].inserting_at != 0)
			upto = Min(upto, processes[i].inserting_at);
	return upto;
}

static void
take_wal_write_lock(void)
{
	while (wal_write_lock)
		step();
	wal_write_lock = true;
}

/* What XLogWrite does. */
static void
drain(XLogRecPtr upto)
{
	take_wal_write_lock();
	synced = Max(synced, upto);
	step();
	ring.writer->drained(&ring, upto);
	step();
	published = Max(published, upto);
	wal_write_lock = false;
}

static XLogRecPtr
await(XLogRecPtr upto)
{
	while (finished_upto() < upto)
		step();
	return finished_upto();
}

static bool
read_buffers(char *buf, XLogRecPtr lsn, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buf[i] = wal_byte(lsn + i);
	return true;
}

static bool
is_active(void)
{
	return active;
}

static bool
lock(bool insist)
{
	bool waited = copy_lock;

	while (copy_lock)
		step();
	return copy_lock = insist || !waited;
}

static void
unlock(void)
{
	copy_lock = false;
}

static void
committer(void)
{
	for (uint32 left = pick(most_records); left > 0; left--)
	{
		XLogRecPtr upto = insert();
		uint64 bytes = 0;

		if (pick(3) == 0)
			continue; /* not a commit record */
		if (!active || ring.writer->commit(&ring, upto, &bytes) != RING_PERSISTED)
			drain(await(upto));
		require(Max(published, pg_atomic_read_u64(&positions.persisted)) >= upto,
				"the reported position covers every commit that has returned");
		acknowledged = Max(acknowledged, upto);
	}
	committers_left--;
	current->done = true;
}

/* Run some committers beside these other processes, until all are done. */
static void
run(int committers, void (*const *others)(void), int other_count)
{
	static char stacks[MAX_PROCESSES][STACK_SIZE];
	int count = committers + other_count;

	for (int i = 0; i < count; i++)
	{
		getcontext(&processes[i].context);
		processes[i].context.uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK_SIZE};
		processes[i].context.uc_link = &scheduler;
		processes[i].done = false;
		makecontext(&processes[i].context, i < committers ? committer : others[i - committers], 0);
	}
	committers_left = committers;
	scheduling = true;
	for (int left = count, turns = 0; left > 0; turns++)
	{
		require(turns < 10000000, "no process waits for ever");
		current = &processes[pick(count)];
		if (current->done)
			continue;

		/* In bursts, so that a process can stall for long. */
		for (uint32 burst = 1 + pick(pick(4) == 0 ? 40 : 3); burst > 0 && !current->done; burst--)
			swapcontext(&scheduler, &current->context);
		left -= current->done;
	}
	scheduling = false;
}

#endif
