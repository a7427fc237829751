/*-------------------------------------------------------------------------
 *
 * health.c
 *	  Use the ring's device outside a commit, and detect a stall, a failure or a deleted ring.
 *
 * A system call on a hung device cannot be interrupted.  So only commits and a standby's
 * walreceiver make such calls on the running server's ring themselves.  Any other is made by an
 * errand: a child process that its parent abandons if it takes too long (see errand.c).  The
 * errands here check the ring's file, renew a block ring for an activation, and record a
 * checkpoint in a block ring.  A flat ring is mapped into memory, and any process may store to it
 * without an errand.
 *
 * A commit's own write to a block ring counts as stalled after RING_STALL_TIMEOUT_NS, which is in
 * ring/writer.h.
 *
 * An abandoned errand may still complete one write, which must never land in a newer generation of
 * the ring.  So only one of these errands at a time may use a ring, counting abandoned ones, and a
 * ring is renewed only while no commit's write is in flight.  An abandoned errand is also
 * cancelled, so it does nothing to a ring that replaces its own.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "port/compat.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "recovery/marker.h"
#include "running/errand.h"
#include "running/running.h"
#include "settings/settings.h"
#include "tcop/tcopprot.h"

/*
 * A stall is logged only if it is still there this long after it was first noticed.  After the
 * whole machine was paused, writes look overdue too, but they complete as soon as it runs again.
 */
#define STALL_LOG_DELAY (RING_STALL_TIMEOUT_NS / 4)

static struct
{
	/*
	 * Only one errand at a time may use the ring's device.  We say that it has the "turn".
	 *
	 * errand_stall_deadline is the time from which that errand counts as stalled, or 0 if nobody
	 * has the turn.  The value also identifies the errand, and is copied to cancelled_errand if
	 * the errand is cancelled.  errand_pid is set by the errand itself, while it runs its job.
	 */
	pg_atomic_uint64 errand_stall_deadline;
	pg_atomic_uint64 cancelled_errand;
	pg_atomic_uint32 errand_pid;

	pg_atomic_uint64 watched_stall; /* stall_deadline of the last stall seen */
	pg_atomic_uint64 watched_since; /* when that stall was first seen */
	pg_atomic_uint32 stall_is_logged;
} * shared;

/* The arguments of the errand that this process is starting.  The child inherits them. */
static struct
{
	RingState (*job)(void);
	uint64 stall_deadline;
	TimeLineID timeline;
	XLogRecPtr lsn;
	bool touch; /* should check_file() update the file's mtime? */
} errand;

void
health_share(void)
{
	shared = errand_share(sizeof(*shared));
}

/* End the turn that "stall_deadline" identifies.  Does nothing if that turn is already over. */
static void
end_turn(uint64 stall_deadline)
{
	(void) pg_atomic_compare_exchange_u64(&shared->errand_stall_deadline, &stall_deadline, 0);
}

/*
 * Wait until no other errand is running, and take the turn.  Ours counts as stalled after
 * "seconds".  Returns false, without the turn, if the other errand is stalled.
 */
static bool
take_turn(int seconds)
{
	for (;; pg_usleep(1000L))
	{
		uint64 now = nvwal_ring.host->now();
		uint64 other = 0;

		errand.stall_deadline = now + seconds * SECOND;
		if (pg_atomic_compare_exchange_u64(&shared->errand_stall_deadline, &other,
										   errand.stall_deadline))
			return true;
		if (now >= other)
			return false;
	}
}

/* Called in the child when it is done with the device.  It may have lost its turn already. */
static void
end_own_turn(void)
{
	uint32 pid = getpid();

	(void) pg_atomic_compare_exchange_u32(&shared->errand_pid, &pid, 0);
	end_turn(errand.stall_deadline);
}

/* The body of the child process.  It does not touch a device that has already failed. */
static int
errand_main(void)
{
	RingState outcome;

	errand_on_cancel = end_own_turn;
	pg_atomic_write_membarrier_u32(&shared->errand_pid, getpid());
	outcome = ring_error(&nvwal_ring) == 0 ? errand.job() : STATE_DEVICE_FAILED;
	end_own_turn();
	return outcome;
}

/*
 * End the turn of an errand that has been killed.  It could not do that itself, and its parent
 * may have stopped waiting for it.
 */
void
health_forget_killed_errand(void)
{
	const uint64 stall_deadline = pg_atomic_fetch_add_u64(&shared->errand_stall_deadline, 0);
	uint32 pid = pg_atomic_read_u32(&shared->errand_pid);

	if (pid != 0 && errand_is_dead((pid_t) pid) &&
		pg_atomic_compare_exchange_u32(&shared->errand_pid, &pid, 0))
		end_turn(stall_deadline);
}

/*
 * Keep errands from starting until health_allow_errands(), so that the watchdog can switch to a
 * new ring.  Returns false if a stalled errand that has not been cancelled still has the turn.
 */
bool
health_block_errands(void)
{
	const uint64 stall_deadline = pg_atomic_read_u64(&shared->errand_stall_deadline);

	health_forget_killed_errand();
	if (stall_deadline != 0 && stall_deadline == pg_atomic_read_u64(&shared->cancelled_errand))
		end_turn(stall_deadline);
	if (!take_turn(1))
		return false;
	pg_atomic_write_u32(&shared->errand_pid, 0);
	pg_atomic_write_u32(&shared->stall_is_logged, false);
	return true;
}

void
health_allow_errands(void)
{
	end_turn(errand.stall_deadline);
}

/* Return the fault state for the ring's first I/O error, or STATE_ACTIVE if it has had none. */
RingState
health_write_fault(void)
{
	const int error = ring_error(&nvwal_ring);

	if (error == 0)
		return STATE_ACTIVE;
	return error == ENOENT || error == ENOTDIR ? STATE_RING_DELETED : STATE_DEVICE_FAILED;
}

/*
 * Run "job" in a child process, provided that the ring still has this nonce, and wait up to
 * "seconds" for it.  Returns the job's result, the ring's fault, or STATE_WAITING for no answer.
 */
static RingState
run_errand(uint64 nonce, RingState (*job)(void), int seconds)
{
	int result;

	if (!take_turn(seconds))
		return STATE_WAITING;
	if (nonce == 0 || nonce != ring_nonce())
	{
		end_turn(errand.stall_deadline);
		return STATE_WAITING;
	}
	errand.job = job;
	result = errand_run(errand_main, seconds);
	if (result == ERRAND_STUCK)
		(void) pg_atomic_exchange_u64(&shared->cancelled_errand, errand.stall_deadline);

	/*
	 * The errand gave no result.  If it has not begun its job, or has finished it, then it is not
	 * using the device, and the next errand need not wait for it.
	 */
	if (result < 0 && pg_atomic_read_u32(&shared->errand_pid) == 0)
		end_turn(errand.stall_deadline);
	if (result == ERRAND_BUS_ERROR)
		ring_note_error(&nvwal_ring, EIO);
	if (ring_error(&nvwal_ring) != 0)
		return health_write_fault();
	return result < 0 ? STATE_WAITING : (RingState) result;
}

/* Record errno as a failure of the ring's device. */
static RingState
record_device_error(void)
{
	ring_note_error(&nvwal_ring, errno);
	return STATE_DEVICE_FAILED;
}

/*
 * An errand: check that the ring's path still leads to our file, and that the file's metadata is
 * intact.  Otherwise a start after a crash could not use it.
 */
static RingState
check_file(void)
{
	struct stat named;
	struct stat open;

	if (stat(nvwal_file->path, &named) == 0 && fstat(errand_ring_fd, &open) == 0)
	{
		if (named.st_dev != open.st_dev || named.st_ino != open.st_ino)
			return STATE_RING_DELETED;
	}
	else if (errno == ENOENT || errno == ENOTDIR)
		return STATE_RING_DELETED;
	else if (errno == EIO)
		return record_device_error();

	errno = 0;
	if (!nvwal_ring.writer->is_intact(&nvwal_ring, &nvwal_file->header))
		return errno != 0 ? record_device_error() : STATE_RING_DAMAGED;
	if (errand.touch)
		touch_file(errand_ring_fd);
	return STATE_ACTIVE;
}

/* Check that the ring's file is still in place and undamaged. */
RingState
health_check(uint64 nonce)
{
	static XLogRecPtr touched_at;
	XLogRecPtr durable = ring_durable_upto(&nvwal_ring);

	/*
	 * Update a flat ring's mtime if there is new WAL.  Stores to a mapping need not do that,
	 * and rsync would then skip the file.
	 */
	errand.touch = !ring_is_on_disk() && durable != touched_at;
	touched_at = durable;
	return run_errand(nonce, check_file, 1);
}

/* An errand: check the file, and then make it an empty ring. */
static RingState
renew_file(void)
{
	RingState outcome = check_file();

	if (outcome == STATE_ACTIVE && nvwal_ring.writer->renew != NULL &&
		!nvwal_ring.writer->renew(&nvwal_ring, errand.timeline, errand.lsn))
		return record_device_error();
	return outcome;
}

/*
 * Prepare an inactive ring to be activated at "lsn".
 *
 * That can take several writes, so the timeout is three seconds.  The exception is a walreceiver
 * that has not just failed at this.  It gets one second, since the primary's commits may be waiting
 * for it.
 */
RingState
health_renew(uint64 nonce, TimeLineID timeline, XLogRecPtr lsn)
{
	static RingState last = STATE_ACTIVE;

	/* A write from the last activation must not be in flight, whether it is stalled or not. */
	if (pg_atomic_read_u64(&nvwal_shared->health.stall_deadline) != 0)
		return STATE_WAITING;
	errand.timeline = timeline;
	errand.lsn = lsn;
	errand.touch = false;
	last = run_errand(nonce, renew_file, AmWalReceiverProcess() && last == STATE_ACTIVE ? 1 : 3);
	return last;
}

static RingState
record_start(void)
{
	return nvwal_ring.writer->record_start(&nvwal_ring, errand.lsn) ? STATE_ACTIVE :
																	  record_device_error();
}

/* Record in the ring's file that pg_wal is synced up to "lsn". */
RingState
health_record_start(uint64 nonce, XLogRecPtr lsn)
{
	errand.lsn = lsn;
	return health_is_stalled() ? STATE_WAITING : run_errand(nonce, record_start, 1);
}

/*
 * Send a report to the server log only.  It may arise in any client's commit, and has paths that
 * the client should not see.
 */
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

/* Return the time since which a write or an errand has been stalled, or 0 if none is. */
static uint64
stall_began_at(void)
{
	const uint64 writes = pg_atomic_read_u64(&nvwal_shared->health.stall_deadline);
	const uint64 errand_from = pg_atomic_read_u64(&shared->errand_stall_deadline);
	const uint64 from = writes != 0 && (errand_from == 0 || writes < errand_from) ? writes :
																					errand_from;

	return from != 0 && nvwal_ring.host->now() >= from ? from : 0;
}

/* Was this same stall first seen at least STALL_LOG_DELAY ago?  If it is new, start timing it. */
static bool
stall_has_persisted(uint64 stall)
{
	const uint64 now = nvwal_ring.host->now();

	if (pg_atomic_read_u64(&shared->watched_stall) == stall)
	{
		pg_read_barrier();
		return now >= pg_atomic_read_u64(&shared->watched_since) + STALL_LOG_DELAY;
	}
	pg_atomic_write_u64(&shared->watched_since, now);
	pg_write_barrier();
	pg_atomic_write_u64(&shared->watched_stall, stall);
	return false;
}

/*
 * Is the ring's device stalled, so that commits should use pg_wal?  Always false for a flat ring.
 *
 * This also logs each stall once, when it has lasted for STALL_LOG_DELAY, and then logs its end.
 */
bool
health_is_stalled(void)
{
	uint64 stall;
	uint32 stalled;

	if (!ring_is_on_disk() || ring_nonce() == 0)
		return false;
	stall = stall_began_at();
	stalled = stall != 0;

	/* Log only a change, and only in the one process whose exchange makes that change. */
	if (stalled == pg_atomic_read_u32(&shared->stall_is_logged) ||
		(stalled && !stall_has_persisted(stall)) ||
		stalled == pg_atomic_exchange_u32(&shared->stall_is_logged, stalled))
		return stalled;

	if (stalled)
		log_only(
			ereport(WARNING, errmsg("the device of ring file \"%s\" is stalled", nvwal_file->path),
					errdetail(
						"It has not answered for a second.  New commits wait for fsync until it does."),
					errhint(
						"Check the device, and whether its filesystem is frozen.  If it may not come back, change \"nvwal.directory\", or turn \"nvwal.enabled\" off."),
					errhidestmt(true)));
	else if (ring_error(&nvwal_ring) == 0)
		log_only(ereport(LOG,
						 errmsg("the device of ring file \"%s\" answers again", nvwal_file->path),
						 errhidestmt(true)));
	return stalled;
}

static const char *
hint_for(RingState fault, int error)
{
	if (fault == STATE_RING_DAMAGED)
		return "Find what writes to the ring directory.";
	if (fault == STATE_RING_DELETED)
		return "It may also have been moved, or hidden by a mount.  Stop whatever deleted it, such as a cleaner of temporary files or systemd's RemoveIPC.";
	if (fault == STATE_MARKER_DELETED)
		return "Stop whatever deleted it.";
	return error == ENOSPC || error == EDQUOT ? "Free some space on its filesystem." :
												"Check the device and the kernel's log.";
}

/* Warn that the ring was given up for this fault.  It is already drained, and has no marker. */
void
health_report_fault(RingState fault)
{
	int error = ring_error(&nvwal_ring);

	errno = error;
	log_only(
		ereport(WARNING,
				fault == STATE_DEVICE_FAILED ?
					errmsg("the device of ring file \"%s\" failed: %m", nvwal_file->path) :
				fault == STATE_MARKER_DELETED ?
					errmsg("marker \"%s\" was deleted under the running server", MARKER_DIR) :
				fault == STATE_RING_DELETED ?
					errmsg("ring file \"%s\" was deleted under the running server",
						   nvwal_file->path) :
					errmsg("ring file \"%s\" was damaged under the running server",
						   nvwal_file->path),
				errdetail("All commits are now in pg_wal, and new ones wait for fsync."),
				errhint("%s  %s", hint_for(fault, error),
						settings.ring_is_replaceable ? "nvwal makes a new ring as soon as it can." :
													   "Then restart the server."),
				errhidestmt(true)));
}
