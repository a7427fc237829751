/*-------------------------------------------------------------------------
 *
 * measure.c
 *	  Time what a commit would wait for, using unlinked temporary files.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pg_nvwal/measure.h"
#include "port/fileops.h"
#include "portability/instr_time.h"
#include "ring/create.h"

#define BULK_BYTES (16 * 1024 * 1024)

/* A steady clock, in seconds. */
double
measure_now(void)
{
	instr_time time;

	INSTR_TIME_SET_CURRENT(time);
	return INSTR_TIME_GET_DOUBLE(time);
}

/* Time commits as stock PostgreSQL makes them: rewrite the current WAL page, and sync it. */
double
measure_fsync(const char *directory, double seconds)
{
	static const char page[XLOG_BLCKSZ];
	int fd = filesystem_scratch_file(directory);
	uint64 commits = 0;
	double began;
	double elapsed;

	for (off_t offset = 0; offset < (off_t) RING_MIN_SIZE; offset += XLOG_BLCKSZ)
		write_at(fd, directory, page, sizeof(page), offset);
	sync_file(fd, directory);
	began = measure_now();
	do
	{
		off_t offset = (off_t) (commits++ * MEASURE_SMALL_COMMIT % RING_MIN_SIZE);

		write_at(fd, directory, page, sizeof(page), offset - offset % XLOG_BLCKSZ);
		if (fdatasync(fd) != 0)
			file_error("sync a file in", directory);
	} while ((elapsed = measure_now() - began) < seconds);
	close(fd);
	return elapsed / (double) commits;
}

/* The bytes a second at which a segment's worth of WAL is written and synced. */
double
measure_bandwidth(const char *directory)
{
	static const char chunk[MEASURE_LARGE_COMMIT];
	const int fd = filesystem_scratch_file(directory);
	const double began = measure_now();
	double elapsed;

	for (off_t offset = 0; offset < BULK_BYTES; offset += sizeof(chunk))
		write_at(fd, directory, chunk, sizeof(chunk), offset);
	sync_file(fd, directory);
	elapsed = measure_now() - began;
	close(fd);
	return BULK_BYTES / elapsed;
}

static bool
lock(bool insist)
{
	return true;
}

static void
unlock(void)
{
}

static bool
is_active(void)
{
	return true;
}

static uint64
no_clock(void)
{
	return 0;
}

/*
 * Stubs for the services that the ring code expects of a server.  A single process needs no lock,
 * and supplies its own WAL.
 */
static const RingHost host = {.lock = lock,
							  .unlock = unlock,
							  .is_active = is_active,
							  .now = no_clock};

/* Time commits of this many bytes, at most MEASURE_LARGE_COMMIT, through the real ring code. */
double
measure_ring(const char *directory, const Medium *medium, size_t bytes, double seconds)
{
	static const char zeros[MEASURE_LARGE_COMMIT];
	RingPositions positions = {0};
	RingHealth health = {0};
	Ring ring = {.store = medium->store,
				 .writer = medium->writers[0],
				 .host = &host,
				 .positions = &positions,
				 .health = &health};
	int fd;
	uint64 commits = 0;
	double began;
	double elapsed;

	cache_flush_check_environment(medium->store);
	ring.shared = palloc0(ring.writer->shared_size);
	fd = create_scratch_ring(directory, &ring);
	if (ring.writer->adopt != NULL)
		ring.writer->adopt(&ring);
	if (ring.writer->renew != NULL && !ring.writer->renew(&ring, 1, 0))
		file_error("write to a ring in", directory);
	ring.writer->reset(&ring, 1, 0);
	began = measure_now();
	do
	{
		XLogRecPtr lsn = commits++ * bytes;

		ring.writer->stage(&ring, lsn, zeros, bytes);
		ring.writer->persist(&ring, lsn + bytes);
		if ((errno = ring_error(&ring)) != 0)
			file_error("write to a ring in", directory);
		pg_atomic_write_u64(&positions.drained, lsn + bytes);
	} while ((elapsed = measure_now() - began) < seconds);
	ring.writer->close(&ring);
	close(fd);
	pfree(ring.shared);
	return elapsed / (double) commits;
}

/*
 * Time small commits in several rings at once, which shows whether the device makes them queue.
 * Each writer is a process with its own ring.  Returns the harmonic mean of their times.
 */
double
measure_concurrent_rings(const char *directory, const Medium *medium, double seconds, int writers)
{
	double *times = mmap(NULL, writers * sizeof(double), PROT_READ | PROT_WRITE,
						 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	double rate = 0;
	int status;

	fflush(NULL);
	for (int i = 0; i < writers; i++)
	{
		pid_t pid = times == MAP_FAILED ? -1 : fork();

		if (pid < 0)
			ereport(FATAL, errmsg("could not start a process: %m"));
		if (pid == 0)
		{
			times[i] = measure_ring(directory, medium, MEASURE_SMALL_COMMIT, seconds);
			_exit(0);
		}
	}
	while (wait(&status) > 0)
		if (status != 0)
			ereport(FATAL, errmsg("could not measure \"%s\"", directory));
	for (int i = 0; i < writers; i++)
		rate += 1 / times[i];
	munmap(times, writers * sizeof(double));
	return writers / rate;
}
