/*-------------------------------------------------------------------------
 *
 * health.c
 *	  Use the ring's device outside a commit, and know whether it answers.
 *
 * Only commits and a standby's walreceiver write to the ring themselves.  All else that
 * a running server wants of the device is an errand, which its caller leaves behind if it
 * takes too long.  There is one errand at a time, left behind or not, and a ring is renewed
 * only with no frame in flight.  So a late write never lands in a newer generation.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "live/errand.h"
#include "live/live.h"
#include "port/compat.h"
#include "port/fileops.h"
#include "recovery/marker.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"

static struct
{
	pg_atomic_uint64 errand_stalled_from; /* as in RingHealth, for the errand that is out */
	pg_atomic_uint32 errand_pid;
	pg_atomic_uint32 stall_is_logged;
} * shared;

/* The errand that this process is sending. */
static struct
{
	RingState (*job)(void);
	TimeLineID timeline;
	XLogRecPtr lsn;
	bool touch;
} errand;

/* In the postmaster: the errand that was still out when shared memory last went away, or 0. */
pid_t health_last_errand;

static void
remember_errand(int code, Datum arg)
{
	health_last_errand = (pid_t) pg_atomic_read_u32(&shared->errand_pid);
}

void
health_share(void)
{
	shared = errand_share(sizeof(*shared));
	if (shared != NULL)
		on_shmem_exit(remember_errand, 0);
}

static int
do_errand(void)
{
	RingState verdict;

	pg_atomic_write_u32(&shared->errand_pid, getpid());
	verdict = ring_error(&nvwal_ring) == 0 ? errand.job() : STATE_DEVICE_FAILED;
	pg_atomic_write_membarrier_u32(&shared->errand_pid, 0);
	pg_atomic_write_u64(&shared->errand_stalled_from, 0);
	return verdict;
}

/* An errand that is killed does not say that it is over, and its parent may have gone on. */
void
health_forget_killed_errand(void)
{
	uint32 pid = pg_atomic_read_u32(&shared->errand_pid);

	if (pid != 0 && errand_is_dead((pid_t) pid) &&
		pg_atomic_compare_exchange_u32(&shared->errand_pid, &pid, 0))
		pg_atomic_write_u64(&shared->errand_stalled_from, 0);
}

static RingState
send_errand(RingState (*job)(void), int seconds)
{
	uint64 stalled_from;
	int result;

	for (;; pg_usleep(1000L))
	{
		uint64 now = nvwal_ring.host->now();
		uint64 other = 0;

		stalled_from = now + seconds * RING_PATIENCE;
		if (pg_atomic_compare_exchange_u64(&shared->errand_stalled_from, &other, stalled_from))
			break;
		if (now >= other)
			return STATE_WAITING;
	}
	errand.job = job;
	result = errand_run(do_errand, seconds);

	/* It never got to say who it is.  Otherwise the watchdog sees to it. */
	if (result == ERRAND_LOST && pg_atomic_read_u32(&shared->errand_pid) == 0)
		(void) pg_atomic_compare_exchange_u64(&shared->errand_stalled_from, &stalled_from, 0);
	if (result == ERRAND_BUS_ERROR)
		ring_note_error(&nvwal_ring, EIO);
	if (ring_error(&nvwal_ring) != 0)
		return STATE_DEVICE_FAILED;
	return result < 0 ? STATE_WAITING : (RingState) result;
}

static RingState
failed(void)
{
	ring_note_error(&nvwal_ring, errno);
	return STATE_DEVICE_FAILED;
}

/* Would the next start find the file that we have open, and could it read that? */
static RingState
check(void)
{
	struct stat named;
	struct stat open;

	if (stat(nvwal_file.path, &named) == 0 && fstat(nvwal_file.fd, &open) == 0)
	{
		if (named.st_dev != open.st_dev || named.st_ino != open.st_ino)
			return STATE_RING_DELETED;
	}
	else if (errno == ENOENT || errno == ENOTDIR)
		return STATE_RING_DELETED;
	else if (errno == EIO)
		return failed();

	errno = 0;
	if (!nvwal_ring.writer->is_intact(&nvwal_ring, &nvwal_file.header))
		return errno != 0 ? failed() : STATE_RING_DAMAGED;
	if (errand.touch)
		touch_file(nvwal_file.fd);
	return STATE_ACTIVE;
}

RingState
health_check(void)
{
	static XLogRecPtr touched_at;
	XLogRecPtr durable = ring_durable_upto(&nvwal_ring);

	/* Stores need not change the file's time, and rsync would take it for unchanged. */
	errand.touch = !ring_is_on_disk() && durable != touched_at;
	touched_at = durable;
	return send_errand(check, 1);
}

static RingState
renew(void)
{
	RingState verdict = check();

	if (verdict == STATE_ACTIVE && nvwal_ring.writer->renew != NULL &&
		!nvwal_ring.writer->renew(&nvwal_ring, errand.timeline, errand.lsn))
		return failed();
	return verdict;
}

/*
 * Get a ring that is not active ready to begin at "lsn".  That takes several writes.  Commits
 * wait for a walreceiver, so it allows for all of them only once a second has been too little.
 */
RingState
health_renew(TimeLineID timeline, XLogRecPtr lsn)
{
	static RingState last = STATE_ACTIVE;

	if (pg_atomic_read_u64(&nvwal_shared->health.stalled_from) != 0)
		return STATE_WAITING;
	errand.timeline = timeline;
	errand.lsn = lsn;
	errand.touch = false;
	last = send_errand(renew, AmWalReceiverProcess() && last == STATE_ACTIVE ? 1 : 3);
	return last;
}

static RingState
record_start(void)
{
	return nvwal_ring.writer->record_start(&nvwal_ring, errand.lsn) ? STATE_ACTIVE : failed();
}

RingState
health_record_start(XLogRecPtr lsn)
{
	errand.lsn = lsn;
	return health_is_stalled() ? STATE_WAITING : send_errand(record_start, 1);
}

/* A commit can be the first to notice, and its client may not see paths. */
#define log_only(report) \
	do \
	{ \
		CommandDest client = whereToSendOutput; \
\
		HOLD_INTERRUPTS(); \
		whereToSendOutput = DestNone; \
		report; \
		whereToSendOutput = client; \
		RESUME_INTERRUPTS(); \
	} while (0)

/* Should commits stay away from the ring for now?  Whoever first sees that change logs it. */
bool
health_is_stalled(void)
{
	uint64 from;
	uint32 stalled;

	if (!ring_is_on_disk())
		return false;
	from = pg_atomic_read_u64(&shared->errand_stalled_from);
	stalled = ring_is_stalled(&nvwal_ring) || (from != 0 && nvwal_ring.host->now() >= from);
	if (stalled == pg_atomic_read_u32(&shared->stall_is_logged) ||
		stalled == pg_atomic_exchange_u32(&shared->stall_is_logged, stalled))
		return stalled;

	if (stalled)
		log_only(
			ereport(WARNING, errmsg("the device of ring file \"%s\" is stalled", nvwal_file.path),
					errdetail(
						"It has not answered for a second.  New commits wait for fsync until it does."),
					errhint(
						"Check the device, and whether its filesystem is frozen.  If it may not come back, turn \"nvwal.enabled\" off."),
					errhidestmt(true)));
	else if (ring_error(&nvwal_ring) == 0)
		log_only(ereport(LOG,
						 errmsg("the device of ring file \"%s\" answers again", nvwal_file.path),
						 errhidestmt(true)));
	return stalled;
}

static const char *
hint_for(RingState fault, int error)
{
	if (fault == STATE_RING_DAMAGED)
		return "Find what writes to the ring directory, and restart the server.";
	if (fault != STATE_DEVICE_FAILED)
		return "Stop whatever deleted it, such as a cleaner of temporary files or systemd's RemoveIPC, and restart the server.";
	return error == ENOSPC || error == EDQUOT ?
			   "Free some space on its filesystem, and restart the server." :
			   "Check the device and the kernel's log, and restart the server once it works.";
}

/* The ring is drained and unbound, for good. */
void
health_report_fault(RingState fault)
{
	int error = ring_error(&nvwal_ring);

	errno = error;
	log_only(ereport(WARNING,
					 fault == STATE_DEVICE_FAILED ?
						 errmsg("the device of ring file \"%s\" failed: %m", nvwal_file.path) :
					 fault == STATE_MARKER_DELETED ?
						 errmsg("marker \"%s\" was deleted under the running server", MARKER_DIR) :
					 fault == STATE_RING_DELETED ?
						 errmsg("ring file \"%s\" was deleted under the running server",
								nvwal_file.path) :
						 errmsg("ring file \"%s\" was damaged under the running server",
								nvwal_file.path),
					 errdetail("All commits are now in pg_wal, and new ones wait for fsync."),
					 errhint("%s", hint_for(fault, error)), errhidestmt(true)));
}
