/*-------------------------------------------------------------------------
 *
 * drain_age.c
 *	  Keep the ring from getting further ahead of pg_wal than nvwal.max_undrained_age.
 *
 * Each commit checks the limit itself, because a stalled volume can hold up the watchdog too.  On
 * a standby, the walreceiver checks it at each flush.
 *
 * Recording each commit's time would make every commit write to shared memory.  So we keep only
 * "drained_before", a time before which all commits are known to be drained.  To advance it, we
 * now and then take a sample of the current time and the ring's end position.  Once the drain has
 * passed that position, all commits before that time are drained.
 *
 * The age is thus overestimated, by at most the time that a drain takes plus an eighth of the
 * limit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <time.h>

#include "port/shmem.h"
#include "running/running.h"
#include "settings/settings.h"
#include "storage/spin.h"

#define SAMPLES_PER_LIMIT 16
#define LOG_INTERVAL_MS 60000

/* Times are in milliseconds. */
static struct
{
	pg_atomic_uint64 drained_before; /* written under the mutex */
	slock_t mutex;
	XLogRecPtr sample_lsn;
	uint64 sample_time;
	uint64 next_log_time;
} * shared;

void
drain_age_share(void)
{
	shared = shmem_share("nvwal drain age", sizeof(*shared));
	if (shared != NULL)
		SpinLockInit(&shared->mutex);
}

/*
 * Return the time in milliseconds.  This clock can lag by a few, but is several times as quick to
 * read as CLOCK_MONOTONIC.
 */
static uint64
coarse_now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
	return (uint64) time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* Forget the sample before an activation.  On a standby, WAL positions may have gone back. */
void
drain_age_reset(void)
{
	SpinLockAcquire(&shared->mutex);
	shared->sample_lsn = InvalidXLogRecPtr;
	SpinLockRelease(&shared->mutex);
}

/*
 * Might the oldest undrained commit have reached nvwal.max_undrained_age?  The caller's commit
 * must then wait for pg_wal.  May be called in a critical section.
 */
bool
drain_age_is_over_limit(void)
{
	const uint64 limit = settings.max_undrained_age;
	const uint64 now = coarse_now();
	uint64 drained_before = pg_atomic_read_u64(&shared->drained_before);
	XLogRecPtr persisted;
	XLogRecPtr drained;
	bool is_over;
	bool should_log;

	/* Take no lock if there is no limit, or if "drained_before" is recent. */
	if (limit == 0 || now <= drained_before + limit / SAMPLES_PER_LIMIT)
		return false;

	/*
	 * Read the positions after the clock, so that they cover all commits acknowledged by "now".
	 */
	pg_memory_barrier();
	persisted = pg_atomic_read_u64(&nvwal_shared->positions.persisted);
	drained = drain_position();

	SpinLockAcquire(&shared->mutex);
	drained_before = pg_atomic_read_u64(&shared->drained_before);
	if (drained >= shared->sample_lsn)
	{
		drained_before = Max(drained_before, shared->sample_time);
		shared->sample_lsn = persisted;
		shared->sample_time = now;
	}
	if (drained >= persisted)
		drained_before = Max(drained_before, now);
	pg_atomic_write_u64(&shared->drained_before, drained_before);
	is_over = now > drained_before + limit - limit / SAMPLES_PER_LIMIT; /* the clock may lag */
	should_log = is_over && now >= shared->next_log_time;
	if (should_log)
		shared->next_log_time = now + LOG_INTERVAL_MS;
	SpinLockRelease(&shared->mutex);

	if (should_log)
		ereport(LOG,
				errmsg(
					"commits wait for pg_wal, because it has fallen behind the ring by \"nvwal.max_undrained_age\""),
				errdetail("Losing the ring would otherwise cost more than %d ms of commits.",
						  settings.max_undrained_age),
				errhint("Check the disk of pg_wal, and \"wal_writer_delay\"."), errhidestmt(true));
	return is_over;
}
