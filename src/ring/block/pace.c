/*-------------------------------------------------------------------------
 *
 * pace.c
 *	  How many writes to have in flight, whether to wait for company, and where bulk WAL goes.
 *
 * More writes in flight shorten each commit's wait, but only until they queue at the device,
 * as at one that caps its writes a second.  Noise slows some writes, while a standing queue
 * slows all.  So the limit rises while the quickest write of a window is about as quick as
 * a lone one, and falls when it is not.
 *
 * A write also costs CPU time.  Where that is scarce, commits should share fewer writes
 * than even one at a time would make.  So a leader that has had company yields its CPU
 * before it writes, for as long as that brings more.  On an idle CPU this takes no time.
 * Where it takes long, the limit falls too.  If the CPU goes to work that does not commit,
 * the leaders soon stop trying.
 *
 * Bulk WAL in the ring is written twice.  That pays only if the ring's device takes it clearly
 * faster than pg_wal's does.
 *
 * Nothing here bears on what is durable.  The caller serializes the calls.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/block/pace.h"
#include "ring/writer.h"

#define WINDOW_WRITES 32
#define REST_WINDOWS 4
#define COMPANY_FRAMES 16

/* A leader that is away for this long has queued behind several transactions. */
#define BUSY_YIELD 200000

/* What a commit that joins is worth waiting for, and what each write adds to that. */
#define PATIENCE_PER_COMMIT 500000
#define PATIENCE_PER_WRITE 2000
#define MAX_PATIENCE 20000000

/* How many times as fast as pg_wal the ring must be, and how often a slower one is tried again. */
#define BULK_GAIN 1.5
#define BULK_RETRY 32

void
pace_note_company(Pace *pace)
{
	pace->company = COMPANY_FRAMES;
}

static void
end_window(Pace *pace)
{
	/* The device may have become slower, or faster. */
	if (pace->least_alone != 0)
		pace->lone_time = pace->lone_time ?
							  (7 * pace->lone_time + Min(pace->least_alone, 2 * pace->lone_time)) /
								  8 :
							  pace->least_alone;
	pace->lone_time = Min(pace->lone_time, pace->least);

	if (pace->extra_writes > 0 &&
		(pace->least > pace->lone_time + pace->lone_time / 3 ||
		 pace->yielded / WINDOW_WRITES > Max(pace->lone_time / 2, BUSY_YIELD)))
	{
		pace->extra_writes -= 1 + pace->extra_writes / 4;
		pace->rest = REST_WINDOWS;
	}
	else if (pace->rest > 0)
		pace->rest--;
	else if (pace->was_held_back && pace_limit(pace) < RING_MAX_WRITES)
		pace->extra_writes++;
	pace->least_alone = pace->yielded = 0;
	pace->window_writes = 0;
	pace->was_held_back = false;
}

void
pace_note_write(Pace *pace, uint64 time, bool was_alone, bool was_held_back)
{
	if (pace->window_writes == 0 || time < pace->least)
		pace->least = time;
	if (was_alone && (pace->least_alone == 0 || time < pace->least_alone))
		pace->least_alone = time;
	pace->was_held_back |= was_held_back;
	if (++pace->window_writes == WINDOW_WRITES)
		end_window(pace);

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
	pace->yielded += time;
	pace->patience += (int64) (joined * PATIENCE_PER_COMMIT - Min(time, MAX_PATIENCE));
	pace->patience = Min(pace->patience, MAX_PATIENCE);
}

/*
 * Take one more write into a cost, which is in nanoseconds a megabyte.  Each moves it by a
 * small step, so it settles at their median, and a hiccup changes nothing.
 */
uint64
pace_track_cost(uint64 cost, uint64 time, uint64 bytes)
{
	uint64 sample = 1 + (uint64) ((double) time * (1024 * 1024) / (double) bytes);

	if (cost == 0)
		return sample;
	return Max(Min(sample, cost + cost / 16 + 1), cost - cost / 16);
}

/* Should a commit that needs several frames write the next? */
bool
pace_takes_bulk(Pace *pace, uint64 drain_cost)
{
	return drain_cost == 0 || (double) pace->bulk_cost * BULK_GAIN < (double) drain_cost ||
		   ++pace->declined % BULK_RETRY == 0;
}
