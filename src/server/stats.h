/*-------------------------------------------------------------------------
 *
 * stats.h
 *	  Counters behind pg_stat_nvwal.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_STATS_H
#define NVWAL_STATS_H

#include "datatype/timestamp.h"
#include "portability/instr_time.h"
#include "server/fallback.h"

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
	STAT_FALLBACKS, /* one for each Fallback */
	NUM_STATS = STAT_FALLBACKS + NUM_FALLBACKS,
} Stat;

extern Size stats_shmem_size(void);
extern void stats_shmem_init(void);
extern void stats_add(Stat stat, uint64 amount);
extern void stats_add_time(Stat stat, instr_time start);
extern void stats_count_commit(Fallback reason);
extern void stats_count_read(Stat kind, Size bytes, instr_time start);
extern TimestampTz stats_totals(uint64 *values);
extern void stats_of_process(int proc_number, int pid, uint64 *values);
extern void stats_reset(void);

#endif
