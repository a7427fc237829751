/*-------------------------------------------------------------------------
 *
 * pace.c
 *	  How many writes to have in flight, and whether to wait for company.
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
 * Nothing here bears on what is durable.  The caller serializes the calls.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/pace.h"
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
