/*-------------------------------------------------------------------------
 *
 * stats.c
 *	  Counters behind pg_stat_nvwal.
 *
 * There is one set of counters for each PGPROC, on cache lines of its own.  Only the process that
 * has that PGPROC writes them, with plain stores and no lock, so counting costs a commit very
 * little.  The views add up all the sets.
 *
 * Since no other process may write a counter, a reset cannot zero it.  It saves the current
 * values as a baseline instead, which the views subtract.  A second baseline is saved when a
 * process first reads WAL, so that its row does not include the reads of the PGPROC's earlier
 * owners.  Each set has a spinlock that protects its baselines.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "stats/stats.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

typedef struct ProcStats
{
	pg_atomic_uint64 counts[NUM_STATS];
	slock_t mutex; /* protects the rest */
	int reader_pid;
	uint64 at_reset[NUM_STATS];
	uint64 at_reader_start[NUM_STATS]; /* at reader_pid's first read, or a later reset */
} pg_attribute_aligned(PG_CACHE_LINE_SIZE) ProcStats;

typedef struct Stats
{
	pg_atomic_uint64 reset_time;
	ProcStats slots[FLEXIBLE_ARRAY_MEMBER];
} Stats;

/* The upper bound of each bucket of the commit wait histograms, in nanoseconds. */
const uint64 stats_wait_bounds[WAIT_BUCKETS] = {1000,		10000,		25000,		  50000,
												100000,		250000,		500000,		  1000000,
												2500000,	5000000,	10000000,	  25000000,
												50000000,	100000000,	250000000,	  500000000,
												1000000000, 2500000000, PG_UINT64_MAX};

static Stats *stats;

static int
slot_count(void)
{
	return MaxBackends + NUM_AUXILIARY_PROCS;
}

void
stats_share(void)
{
	stats = shmem_share("nvwal statistics",
						offsetof(Stats, slots) + slot_count() * sizeof(ProcStats));
	if (stats == NULL)
		return;
	pg_atomic_init_u64(&stats->reset_time, GetCurrentTimestamp());
	for (int i = 0; i < slot_count(); i++)
		SpinLockInit(&stats->slots[i].mutex);
}

/* Add to one of this process's counters. */
void
stats_add(Stat stat, uint64 amount)
{
	pg_atomic_uint64 *count = &stats->slots[MyProcNumber].counts[stat];

	pg_atomic_write_u64(count, pg_atomic_read_u64(count) + amount);
}

/* Add the time since "start", which came from timer_start().  Does nothing if timing is off. */
void
stats_add_time(Stat stat, instr_time start)
{
	instr_time elapsed;

	if (INSTR_TIME_IS_ZERO(start))
		return;
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, start);
	stats_add(stat, INSTR_TIME_GET_NANOSEC(elapsed));
}

/* Add the time since "began" to the histogram whose first counter is "histogram". */
static pg_noinline void
count_wait(Stat histogram, uint64 began)
{
	uint64 time = timer_now() - began;
	int bucket = 0;

	while (time > stats_wait_bounds[bucket])
		bucket++;
	stats_add(histogram + bucket, 1);
	stats_add(histogram + WAIT_BUCKETS, time);
}

/*
 * Count a durable commit: one in the ring if "reason" is FALLBACK_NONE, and otherwise a fallback.
 * Also record its wait since "began", unless that is 0.  On a standby, the walreceiver's flushes
 * are counted as commits.
 */
void
stats_count_commit(Fallback reason, uint64 began)
{
	stats_add(reason == FALLBACK_NONE ? STAT_RING_COMMITS : STAT_FALLBACKS + (Stat) reason, 1);
	if (began != 0)
		count_wait(reason == FALLBACK_NONE ? STAT_RING_WAITS : STAT_PG_WAL_WAITS, began);
}

static void
save_baseline(ProcStats *slot, uint64 *baseline)
{
	for (int stat = 0; stat < NUM_STATS; stat++)
		baseline[stat] = pg_atomic_read_u64(&slot->counts[stat]);
}

static void
add_counts_since(ProcStats *slot, const uint64 *baseline, uint64 *values)
{
	for (int stat = 0; stat < NUM_STATS; stat++)
		values[stat] += pg_atomic_read_u64(&slot->counts[stat]) - baseline[stat];
}

/* Count a read of WAL.  "kind" is STAT_BUFFER_READS or STAT_FILE_READS. */
void
stats_count_read(Stat kind, Size bytes, instr_time start)
{
	ProcStats *slot = &stats->slots[MyProcNumber];

	if (slot->reader_pid != MyProcPid)
	{
		SpinLockAcquire(&slot->mutex);
		slot->reader_pid = MyProcPid;
		save_baseline(slot, slot->at_reader_start);
		SpinLockRelease(&slot->mutex);
	}
	stats_add(kind, 1);
	stats_add(kind + 1, bytes);
	stats_add_time(kind + 2, start);
}

/* Fill values[NUM_STATS] with the totals since the last reset, and return that reset's time. */
TimestampTz
stats_totals(uint64 *values)
{
	memset(values, 0, NUM_STATS * sizeof(uint64));
	for (int i = 0; i < slot_count(); i++)
	{
		ProcStats *slot = &stats->slots[i];

		SpinLockAcquire(&slot->mutex);
		add_counts_since(slot, slot->at_reset, values);
		SpinLockRelease(&slot->mutex);
	}
	return (TimestampTz) pg_atomic_read_u64(&stats->reset_time);
}

/*
 * Fill values[NUM_STATS] with the counts of one live process, or with zeros if it has read no
 * WAL.  Only the read counters are meaningful.
 */
void
stats_of_process(int proc_number, int pid, uint64 *values)
{
	ProcStats *slot;

	memset(values, 0, NUM_STATS * sizeof(uint64));
	if (proc_number < 0)
		return;
	slot = &stats->slots[proc_number];
	SpinLockAcquire(&slot->mutex);
	if (slot->reader_pid == pid)
		add_counts_since(slot, slot->at_reader_start, values);
	SpinLockRelease(&slot->mutex);
}

void
stats_reset(void)
{
	for (int i = 0; i < slot_count(); i++)
	{
		ProcStats *slot = &stats->slots[i];

		SpinLockAcquire(&slot->mutex);
		save_baseline(slot, slot->at_reset);
		memcpy(slot->at_reader_start, slot->at_reset, sizeof(slot->at_reset));
		SpinLockRelease(&slot->mutex);
	}
	pg_atomic_write_u64(&stats->reset_time, GetCurrentTimestamp());
}
