/*-------------------------------------------------------------------------
 *
 * pace.h
 *	  Heuristics for the block writer: group commit delay, and where bulk WAL goes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_BLOCK_PACE_H
#define NVWAL_BLOCK_PACE_H

#include "ring/writer.h"

/* All zeros is a valid start.  Times are in nanoseconds. */
typedef struct Pace
{
	int concurrent_writes_left; /* writes until we assume a single committer again */
	int64 yield_credit;			/* time that leaders may still spend yielding */

	DeviceSpeed speed;
	uint32 declined; /* counts the commits that were sent to pg_wal for their size */
} Pace;

extern void pace_note_concurrent_commit(Pace *pace);
extern void pace_note_write(Pace *pace);
extern bool pace_should_yield(const Pace *pace);
extern void pace_note_yield(Pace *pace, uint64 time, uint64 joined);
extern void pace_measure(DeviceSpeed *speed, uint64 time, uint64 bytes);
extern bool pace_rewrite_is_cheap(const Pace *pace, uint64 bytes);
extern bool pace_use_ring_for_bulk(Pace *pace, DeviceSpeed pg_wal);

#endif
