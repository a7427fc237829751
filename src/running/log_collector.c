/*-------------------------------------------------------------------------
 *
 * log_collector.c
 *	  Keep the logging collector from holding an old ring open.
 *
 * The logging collector (syslogger) inherits the ring's lock and mapping, as all children of the
 * postmaster do.  But it survives a restart after a backend's crash, and can outlive the
 * postmaster.  So it would keep an old ring locked, and keep the blocks of a mapped one
 * allocated.
 *
 * The first collector closes the lock's sockets and unmaps the ring in a fork handler.  If that
 * collector dies, we cannot tell the fork of its successor from any other fork.  So the
 * postmaster also releases the lock, and frees the old ring's blocks, by itself.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "postmaster/syslogger.h"
#include "running/internal.h"
#include "running/running.h"
#include "storage/pg_shmem.h"

static bool collector_was_forked;
static int old_ring_fd = -1; /* the old mapped ring, opened without its lock */

/*
 * This runs after each fork().  Core creates the collector's pipe just before it forks the first
 * collector, so the first child that inherits the pipe is that collector.
 */
static void
remember_fork(void)
{
	collector_was_forked = syslogPipe[0] >= 0 || collector_was_forked;
}

/* Runs in the child after each fork(). */
static void
close_ring_in_first_collector(void)
{
	if (!collector_was_forked && syslogPipe[0] >= 0)
	{
		if (nvwal_ring.writer != NULL)
			nvwal_ring.writer->close(&nvwal_ring);
		ring_lock_close();
	}
	remember_fork();
}

/* Install the fork handlers, if the first collector has yet to be started. */
void
log_collector_watch_forks(void)
{
	if (Logging_collector && syslogPipe[0] < 0)
		(void) pthread_atfork(NULL, remember_fork, close_ring_in_first_collector);
}

/*
 * Are we the only process attached to shared memory?  Then no other can write to the ring.  The
 * collector does not count, because it detaches when it starts.
 */
static bool
is_last_process(void)
{
	struct shmid_ds segment;

	return shmctl(shmget((key_t) UsedShmemSegID, 0, 0), IPC_STAT, &segment) == 0 &&
		   segment.shm_nattch == 1;
}

/*
 * Release the ring's lock, which a collector may have inherited.  The postmaster calls this when
 * it is done with shared memory.  An abandoned errand still holds its own copy of the lock.
 *
 * A mapped ring is first opened again, for log_collector_free_ring_space().
 */
void
log_collector_release_ring_lock(void)
{
	if (!Logging_collector || !is_last_process())
		return;
	if (!ring_is_on_disk())
		old_ring_fd = open(nvwal_file->path, O_RDWR | O_CLOEXEC);
	ring_lock_release();
}

/* Once the old ring is applied and unlinked, free the blocks that a collector keeps mapped. */
void
log_collector_free_ring_space(void)
{
	struct stat st;

	if (old_ring_fd < 0)
		return;
	if (fstat(old_ring_fd, &st) == 0 && st.st_nlink == 0 && ftruncate(old_ring_fd, 0) != 0)
		ereport(LOG, errcode_for_file_access(), errmsg("could not truncate the old ring file: %m"));
	close(old_ring_fd);
	old_ring_fd = -1;
}
