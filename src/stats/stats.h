/*-------------------------------------------------------------------------
 *
 * stats.h
 *	  The counters behind the views.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_STATS_H
#define NVWAL_STATS_H

#include "datatype/timestamp.h"
#include "port/timer.h"

/* Why a commit flushed pg_wal instead of using the ring.  docs/monitoring.md explains each. */
typedef enum Fallback
{
	FALLBACK_NO_RING,
	FALLBACK_DISABLED,
	FALLBACK_RING_INACTIVE,
	FALLBACK_USE_RING_OFF,
	FALLBACK_RING_FULL,
	FALLBACK_TOO_LARGE,
	FALLBACK_CHANGES_FILES,
	FALLBACK_TWO_PHASE,
	FALLBACK_ROW_LOCKS,
	FALLBACK_WAITS_FOR_STANDBY,
	FALLBACK_NO_SYNCHRONOUS_STANDBY,
	FALLBACK_LOCAL_COMMIT,
	FALLBACK_NOT_ACKNOWLEDGED,
	FALLBACK_DEVICE_FAILED,
	FALLBACK_DEVICE_STALLED,
	FALLBACK_NEEDS_HOOK,
	FALLBACK_CONCURRENT_DDL,
	FALLBACK_NO_PLACEHOLDER,
	FALLBACK_DRAIN_TOO_SLOW,
	NUM_FALLBACKS,
	FALLBACK_NONE,
} Fallback;

extern const char *const fallback_names[NUM_FALLBACKS];

/* The number of buckets in a histogram of commit waits.  The last has no upper bound. */
#define WAIT_BUCKETS 19

/* Each kind of read has a count, bytes and time, in that order. */
typedef enum Stat
{
	STAT_BUFFER_READS,
	STAT_BUFFER_READ_BYTES,
	STAT_BUFFER_READ_TIME, /* all times are in nanoseconds */
	STAT_FILE_READS,
	STAT_FILE_READ_BYTES,
	STAT_FILE_READ_TIME,
	STAT_RING_COMMITS,
	STAT_PERSIST_BYTES,
	STAT_PERSIST_TIME,
	STAT_RING_FULL,
	STAT_RING_WAITS, /* a count for each bucket, and then the total time */
	STAT_PG_WAL_WAITS = STAT_RING_WAITS + WAIT_BUCKETS + 1,
	STAT_FALLBACKS = STAT_PG_WAL_WAITS + WAIT_BUCKETS + 1, /* one for each Fallback */
	NUM_STATS = STAT_FALLBACKS + NUM_FALLBACKS,
} Stat;

extern const uint64 stats_wait_bounds[WAIT_BUCKETS];

extern void stats_share(void);
extern void stats_add(Stat stat, uint64 amount);
extern void stats_add_time(Stat stat, instr_time start);
extern void stats_count_commit(Fallback reason, uint64 began);
extern void stats_count_read(Stat kind, Size bytes, instr_time start);
extern TimestampTz stats_totals(uint64 *values);
extern void stats_of_process(int proc_number, int pid, uint64 *values);
extern void stats_reset(void);

/*
 * Return the start time to pass to stats_count_commit().  Reading the clock would slow a very
 * short wait, so unless "is_long", return 0 if track_wal_io_timing is off.
 */
static inline uint64
stats_begin_wait(bool is_long)
{
	return is_long || track_wal_io_timing ? timer_now() : 0;
}

#endif
