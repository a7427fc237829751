/*-------------------------------------------------------------------------
 *
 * pace.c
 *	  Whether to wait for more commits before a write, and where bulk WAL goes.
 *
 * A write costs CPU time.  Where that is scarce, commits should share fewer writes than even one at
 * a time would make.  So a leader that has had company yields its CPU before it writes, for as long
 * as that brings more commits.  On an idle CPU this takes no time.  If the CPU goes to work that
 * does not commit, the leaders soon stop trying.
 *
 * Bulk WAL in the ring is written twice, and on a device like pg_wal's that is a loss.  It pays
 * if the ring takes it clearly faster.  It also pays if the ring is far quicker to answer and
 * not far behind in bulk, because then no commit queues for pg_wal, or waits for a new segment.
 *
 * Nothing here bears on what is durable.  The caller serializes the calls.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/block/pace.h"
#include "ring/writer.h"

#define COMPANY_FRAMES 16

/* What a commit that joins is worth waiting for, and what each write adds to that. */
#define PATIENCE_PER_COMMIT 500000
#define PATIENCE_PER_WRITE 2000
#define MAX_PATIENCE 20000000

/* The sizes of writes that show a device's latency, and its throughput. */
#define SMALL_BYTES ((uint64) 32 * 1024)
#define BULK_BYTES ((uint64) 256 * 1024)

/* Times as fast as pg_wal: in bulk; or else in small writes, and in bulk too. */
#define BULK_GAIN 1.5
#define QUICK_SMALL_GAIN 3
#define QUICK_BULK_GAIN (1.0 / 3)

/* The first figure for bulk is the best of this many, since any one may be a hiccup. */
#define FIRST_SAMPLES 3

/* How often a slower ring is tried again. */
#define BULK_RETRY 32

void
pace_note_company(Pace *pace)
{
	pace->company = COMPANY_FRAMES;
}

void
pace_note_write(Pace *pace)
{
	pace->company -= pace->company > 0;
	pace->patience = Min(pace->patience + PATIENCE_PER_WRITE, MAX_PATIENCE);
}

bool
pace_should_yield(const Pace *pace)
{
	return pace->company > 0 && pace->patience > 0;
}

void
pace_note_yield(Pace *pace, uint64 time, uint64 joined)
{
	pace->patience += (int64) (joined * PATIENCE_PER_COMMIT - Min(time, MAX_PATIENCE));
	pace->patience = Min(pace->patience, MAX_PATIENCE);
}

/* Each write raises a figure by only a small step, so a hiccup changes nothing. */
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

/* Does writing these bytes again take less than a small write does? */
bool
pace_may_repeat(const Pace *pace, uint64 bytes)
{
	return bytes <= SMALL_BYTES || (double) bytes * pace->speed.bulk <= pace->speed.small;
}

/* Should a commit that needs several frames write the next? */
bool
pace_takes_bulk(Pace *pace, DeviceSpeed pg_wal)
{
	bool is_quick = pace->speed.small > 0 && pace->speed.small * QUICK_SMALL_GAIN < pg_wal.small;

	return pg_wal.bulk == 0 || pace->speed.bulk_samples < FIRST_SAMPLES ||
		   pace->speed.bulk * (is_quick ? QUICK_BULK_GAIN : BULK_GAIN) < pg_wal.bulk ||
		   ++pace->declined % BULK_RETRY == 0;
}
