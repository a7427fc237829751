/*-------------------------------------------------------------------------
 *
 * pace.h
 *	  How many writes to have in flight, whether to wait for company, and where bulk WAL goes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_BLOCK_PACE_H
#define NVWAL_BLOCK_PACE_H

#include "ring/writer.h"

/* All zeros is a valid start.  Times are in nanoseconds. */
typedef struct Pace
{
	int extra_writes;	/* the limit, less one */
	int rest;			/* windows until the limit may rise again */
	uint64 lone_time;	/* the least that a write takes that has the device to itself */
	uint64 least;		/* the least that a write of this window took */
	uint64 least_alone; /* likewise among its lone writes, or 0 */
	uint64 yielded;		/* by the leaders of this window */
	int window_writes;
	bool was_held_back; /* a write of this window waited for the limit */

	int company;	/* frames until the last sign of another committer is forgotten */
	int64 patience; /* how much more time may be yielded in vain */

	DeviceSpeed speed;
	uint32 declined; /* counts the commits that were sent to pg_wal for their size */
} Pace;

static inline int
pace_limit(const Pace *pace)
{
	return 1 + pace->extra_writes;
}

extern void pace_note_company(Pace *pace);
extern void pace_note_write(Pace *pace, uint64 time, bool was_alone, bool was_held_back);
extern bool pace_should_yield(const Pace *pace);
extern void pace_note_yield(Pace *pace, uint64 time, uint64 joined);
extern void pace_measure(DeviceSpeed *speed, uint64 time, uint64 bytes);
extern bool pace_may_repeat(const Pace *pace, uint64 bytes);
extern bool pace_takes_bulk(Pace *pace, DeviceSpeed pg_wal);

#endif
