/*-------------------------------------------------------------------------
 *
 * collector.c
 *	  Keep the log collector from holding on to a ring.
 *
 * The collector inherits the ring's lock and mapping, as all children of the postmaster do.  But
 * it outlives shared memory, and even the postmaster.  So it would keep an old ring locked, and a
 * mapped one's blocks allocated.
 *
 * The first collector lets go of both as it is forked.  Nothing tells the fork of a later one from
 * any other fork, so the postmaster releases the lock and the blocks on its behalf.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "live/collector.h"
#include "live/live.h"
#include "live/ring_lock.h"
#include "postmaster/syslogger.h"
#include "storage/pg_shmem.h"

static bool collector_was_forked;
static int old_ring_fd = -1; /* without the lock */

/*
 * This runs after each fork().  Core creates the collector's pipe just before it forks the first
 * collector, so the first child that inherits the pipe is that collector.
 */
static void
note_fork(void)
{
	collector_was_forked = syslogPipe[0] >= 0 || collector_was_forked;
}

static void
close_ring_in_first_collector(void)
{
	if (!collector_was_forked && syslogPipe[0] >= 0)
	{
		if (nvwal_ring.writer != NULL)
			nvwal_ring.writer->close(&nvwal_ring);
		ringlock_close();
	}
	note_fork();
}

void
collector_watch_forks(void)
{
	if (Logging_collector && syslogPipe[0] < 0)
		(void) pthread_atfork(NULL, note_fork, close_ring_in_first_collector);
}

/* Is no other process left that could write to the ring?  The log collector has detached. */
static bool
is_last_process(void)
{
	struct shmid_ds segment;

	return shmctl(shmget((key_t) UsedShmemSegID, 0, 0), IPC_STAT, &segment) == 0 &&
		   segment.shm_nattch == 1;
}

/* The postmaster is done with shared memory.  An errand that was left behind keeps its own lock. */
void
collector_take_ring_away(void)
{
	if (!Logging_collector || !is_last_process())
		return;
	if (!ring_is_on_disk())
		old_ring_fd = open(nvwal_file->path, O_RDWR | O_CLOEXEC);
	ringlock_release();
}

/* Once the old ring is applied and unlinked, free the blocks that a collector keeps mapped. */
void
collector_free_space(void)
{
	struct stat st;

	if (old_ring_fd < 0)
		return;
	if (fstat(old_ring_fd, &st) == 0 && st.st_nlink == 0 && ftruncate(old_ring_fd, 0) != 0)
		ereport(LOG, errcode_for_file_access(), errmsg("could not truncate the old ring file: %m"));
	close(old_ring_fd);
	old_ring_fd = -1;
}
