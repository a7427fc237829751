/*-------------------------------------------------------------------------
 *
 * pace.c
 *	  Heuristics for the block writer: group commit delay, and where bulk WAL goes.
 *
 * Each write costs CPU time.  When the CPU is the bottleneck, throughput rises if more commits
 * share a write.  So if commits have recently run concurrently, the leader (the backend that
 * writes for the group) first yields the CPU, for as long as more commits join.  On an idle CPU a
 * yield returns at once.  The time spent yielding is charged to a credit, which each commit that
 * joins refills.  If the CPU goes to work that does not commit, the credit runs out and leaders
 * stop yielding.
 *
 * Bulk WAL that goes through the ring is written twice, which is a loss if the ring's device is
 * like pg_wal's.  It pays if the ring has clearly higher throughput.  It also pays if the ring
 * has far lower latency and not much lower throughput, because then no small commit queues for
 * pg_wal, or waits for a new segment.
 *
 * Nothing here affects durability.  The caller serializes the calls.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/block/pace.h"
#include "ring/writer.h"

/* Once two commits have overlapped, leaders may yield for this many further writes. */
#define CONCURRENCY_MEMORY_WRITES 16

/* The credit for yielding: what a commit that joins adds, what a write adds, and its cap. */
#define YIELD_CREDIT_PER_COMMIT_NS 500000
#define YIELD_CREDIT_PER_WRITE_NS 2000
#define MAX_YIELD_CREDIT_NS 20000000

/* Writes of at most SMALL_BYTES measure latency; those of at least BULK_BYTES, throughput. */
#define SMALL_BYTES ((uint64) 32 * 1024)
#define BULK_BYTES ((uint64) 256 * 1024)

/*
 * Bulk WAL goes to the ring if its throughput is over MIN_BULK_SPEEDUP times pg_wal's.  If its
 * small writes are over LOW_LATENCY_SPEEDUP times as fast, LOW_LATENCY_MIN_BULK_SPEEDUP is
 * enough.
 */
#define MIN_BULK_SPEEDUP 1.5
#define LOW_LATENCY_SPEEDUP 3
#define LOW_LATENCY_MIN_BULK_SPEEDUP (1.0 / 3)

/* The first estimate of throughput is the best of this many writes, to ignore outliers. */
#define FIRST_SAMPLES 3

/* A ring that is too slow still gets one bulk write in this many, to measure it again. */
#define BULK_RETRY_INTERVAL 32

/* Note that a commit has found another in progress. */
void
pace_note_concurrent_commit(Pace *pace)
{
	pace->concurrent_writes_left = CONCURRENCY_MEMORY_WRITES;
}

/* Note that a write has returned. */
void
pace_note_write(Pace *pace)
{
	pace->concurrent_writes_left -= pace->concurrent_writes_left > 0;
	pace->yield_credit = Min(pace->yield_credit + YIELD_CREDIT_PER_WRITE_NS, MAX_YIELD_CREDIT_NS);
}

/* Should a leader yield the CPU before it writes? */
bool
pace_should_yield(const Pace *pace)
{
	return pace->concurrent_writes_left > 0 && pace->yield_credit > 0;
}

/* Account for a yield that took "time", and during which "joined" commits joined. */
void
pace_note_yield(Pace *pace, uint64 time, uint64 joined)
{
	pace->yield_credit += (int64) (joined * YIELD_CREDIT_PER_COMMIT_NS -
								   Min(time, MAX_YIELD_CREDIT_NS));
	pace->yield_credit = Min(pace->yield_credit, MAX_YIELD_CREDIT_NS);
}

/*
 * Update a device's speed with a write of "bytes" that took "time".  Both estimates are times, so
 * lower is faster: "small" is per write, and "bulk" is per byte.  An estimate rises by at most a
 * sixteenth for each write, so one outlier has little effect.
 */
void
pace_measure(DeviceSpeed *speed, uint64 time, uint64 bytes)
{
	double sample = (double) time;

	if (bytes <= SMALL_BYTES)
		speed->small = speed->small == 0 ? sample : Min(sample, speed->small * 17 / 16);
	if (bytes < BULK_BYTES)
		return;
	sample /= (double) bytes;
	if (speed->bulk_samples < FIRST_SAMPLES)
		speed->bulk = speed->bulk_samples++ == 0 ? sample : Min(sample, speed->bulk);
	else
		speed->bulk = Max(Min(sample, speed->bulk * 17 / 16), speed->bulk * 15 / 16);
}

/*
 * A new frame repeats the WAL of the writes that are still in flight.  Is it cheap to repeat this
 * many bytes?  It is if that takes no longer than a small write.
 */
bool
pace_rewrite_is_cheap(const Pace *pace, uint64 bytes)
{
	return bytes <= SMALL_BYTES || (double) bytes * pace->speed.bulk <= pace->speed.small;
}

/*
 * Should a commit that needs several frames write the next one to the ring, rather than flush
 * pg_wal?  The answer is also yes until both devices have been measured, and for one call in
 * BULK_RETRY_INTERVAL of those that would get a no.
 */
bool
pace_use_ring_for_bulk(Pace *pace, DeviceSpeed pg_wal)
{
	bool is_low_latency = pace->speed.small > 0 &&
						  pace->speed.small * LOW_LATENCY_SPEEDUP < pg_wal.small;

	return pg_wal.bulk == 0 || pace->speed.bulk_samples < FIRST_SAMPLES ||
		   pace->speed.bulk * (is_low_latency ? LOW_LATENCY_MIN_BULK_SPEEDUP : MIN_BULK_SPEEDUP) <
			   pg_wal.bulk ||
		   ++pace->declined % BULK_RETRY_INTERVAL == 0;
}
