/*-------------------------------------------------------------------------
 *
 * health.c
 *	  Use the ring's device outside a commit, and know whether it answers.
 *
 * Only commits and a standby's walreceiver write to the ring themselves.  All else that a running
 * server wants of the device is an errand, which its caller leaves behind if it takes too long.  A
 * ring has one errand at a time, left behind or not, and is renewed only with no frame in flight.
 * So a late write never lands in a newer generation.  An errand that is left behind is also
 * cancelled, so it does nothing to the ring that replaces its own.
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
#include "settings/settings.h"
#include "tcop/tcopprot.h"

/*
 * A stall is logged only if it is still there this long after it was first noticed.  After the
 * whole machine was paused, writes look overdue too, but they complete as soon as it runs again.
 */
#define STALL_LOG_DELAY (RING_PATIENCE / 4)

static struct
{
	/* As in RingHealth, for the errand that is out.  The value also identifies that errand. */
	pg_atomic_uint64 errand_stalled_from;
	pg_atomic_uint64 cancelled_errand;
	pg_atomic_uint32 errand_pid;

	pg_atomic_uint64 watched_stall; /* its stalled_from */
	pg_atomic_uint64 watched_since;
	pg_atomic_uint32 stall_is_logged;
} * shared;

/* The errand that this process is sending. */
static struct
{
	RingState (*job)(void);
	uint64 stalled_from;
	TimeLineID timeline;
	XLogRecPtr lsn;
	bool touch;
} errand;

void
health_share(void)
{
	shared = errand_share(sizeof(*shared));
}

/*
 * Only one errand at a time may use the ring's device.  It has its "turn" while errand_stalled_from
 * holds its value.  This ends that turn, and does nothing if another errand has the turn by now.
 */
static void
end_turn(uint64 stalled_from)
{
	(void) pg_atomic_compare_exchange_u64(&shared->errand_stalled_from, &stalled_from, 0);
}

/* Wait until no other errand is out.  Returns false if that one is stalled. */
static bool
take_turn(int seconds)
{
	for (;; pg_usleep(1000L))
	{
		uint64 now = nvwal_ring.host->now();
		uint64 other = 0;

		errand.stalled_from = now + seconds * RING_PATIENCE;
		if (pg_atomic_compare_exchange_u64(&shared->errand_stalled_from, &other,
										   errand.stalled_from))
			return true;
		if (now >= other)
			return false;
	}
}

/* In the errand, once it is no longer at the device.  Its turn may have been taken from it. */
static void
end_own_turn(void)
{
	uint32 pid = getpid();

	(void) pg_atomic_compare_exchange_u32(&shared->errand_pid, &pid, 0);
	end_turn(errand.stalled_from);
}

static int
do_errand(void)
{
	RingState verdict;

	errand_on_cancel = end_own_turn;
	pg_atomic_write_membarrier_u32(&shared->errand_pid, getpid());
	verdict = ring_error(&nvwal_ring) == 0 ? errand.job() : STATE_DEVICE_FAILED;
	end_own_turn();
	return verdict;
}

/* An errand that is killed does not say that it is over, and its parent may have gone on. */
void
health_forget_killed_errand(void)
{
	const uint64 stalled_from = pg_atomic_fetch_add_u64(&shared->errand_stalled_from, 0);
	uint32 pid = pg_atomic_read_u32(&shared->errand_pid);

	if (pid != 0 && errand_is_dead((pid_t) pid) &&
		pg_atomic_compare_exchange_u32(&shared->errand_pid, &pid, 0))
		end_turn(stalled_from);
}

/*
 * For the watchdog, while it replaces the ring.  Returns false if an errand may still be
 * working.
 */
bool
health_block_errands(void)
{
	const uint64 stalled_from = pg_atomic_read_u64(&shared->errand_stalled_from);

	health_forget_killed_errand();
	if (stalled_from != 0 && stalled_from == pg_atomic_read_u64(&shared->cancelled_errand))
		end_turn(stalled_from);
	if (!take_turn(1))
		return false;
	pg_atomic_write_u32(&shared->errand_pid, 0);
	pg_atomic_write_u32(&shared->stall_is_logged, false);
	return true;
}

void
health_allow_errands(void)
{
	end_turn(errand.stalled_from);
}

/* The fault that a failed write has shown, or STATE_ACTIVE if there has been none. */
RingState
health_write_fault(void)
{
	const int error = ring_error(&nvwal_ring);

	if (error == 0)
		return STATE_ACTIVE;
	return error == ENOENT || error == ENOTDIR ? STATE_RING_DELETED : STATE_DEVICE_FAILED;
}

static RingState
send_errand(uint64 nonce, RingState (*job)(void), int seconds)
{
	int result;

	if (!take_turn(seconds))
		return STATE_WAITING;
	if (nonce == 0 || nonce != ring_nonce())
	{
		end_turn(errand.stalled_from);
		return STATE_WAITING;
	}
	errand.job = job;
	result = errand_run(do_errand, seconds);
	if (result == ERRAND_STUCK)
		(void) pg_atomic_exchange_u64(&shared->cancelled_errand, errand.stalled_from);

	/* If the failed errand is not in a call on the device, the next one need not wait for it. */
	if (result < 0 && pg_atomic_read_u32(&shared->errand_pid) == 0)
		end_turn(errand.stalled_from);
	if (result == ERRAND_BUS_ERROR)
		ring_note_error(&nvwal_ring, EIO);
	if (ring_error(&nvwal_ring) != 0)
		return health_write_fault();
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

	if (stat(nvwal_file->path, &named) == 0 && fstat(errand_ring_fd, &open) == 0)
	{
		if (named.st_dev != open.st_dev || named.st_ino != open.st_ino)
			return STATE_RING_DELETED;
	}
	else if (errno == ENOENT || errno == ENOTDIR)
		return STATE_RING_DELETED;
	else if (errno == EIO)
		return failed();

	errno = 0;
	if (!nvwal_ring.writer->is_intact(&nvwal_ring, &nvwal_file->header))
		return errno != 0 ? failed() : STATE_RING_DAMAGED;
	if (errand.touch)
		touch_file(errand_ring_fd);
	return STATE_ACTIVE;
}

RingState
health_check(uint64 nonce)
{
	static XLogRecPtr touched_at;
	XLogRecPtr durable = ring_durable_upto(&nvwal_ring);

	/* Stores need not change the file's time, and rsync would take it for unchanged. */
	errand.touch = !ring_is_on_disk() && durable != touched_at;
	touched_at = durable;
	return send_errand(nonce, check, 1);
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
health_renew(uint64 nonce, TimeLineID timeline, XLogRecPtr lsn)
{
	static RingState last = STATE_ACTIVE;

	if (pg_atomic_read_u64(&nvwal_shared->health.stalled_from) != 0)
		return STATE_WAITING;
	errand.timeline = timeline;
	errand.lsn = lsn;
	errand.touch = false;
	last = send_errand(nonce, renew, AmWalReceiverProcess() && last == STATE_ACTIVE ? 1 : 3);
	return last;
}

static RingState
record_start(void)
{
	return nvwal_ring.writer->record_start(&nvwal_ring, errand.lsn) ? STATE_ACTIVE : failed();
}

RingState
health_record_start(uint64 nonce, XLogRecPtr lsn)
{
	errand.lsn = lsn;
	return health_is_stalled() ? STATE_WAITING : send_errand(nonce, record_start, 1);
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

/* When the stall began that the ring's writes or its errand are in, or 0. */
static uint64
find_stall(void)
{
	const uint64 writes = pg_atomic_read_u64(&nvwal_shared->health.stalled_from);
	const uint64 errand_from = pg_atomic_read_u64(&shared->errand_stalled_from);
	const uint64 from = writes != 0 && (errand_from == 0 || writes < errand_from) ? writes :
																					errand_from;

	return from != 0 && nvwal_ring.host->now() >= from ? from : 0;
}

/*
 * When the whole machine has been paused, every write that was in flight looks overdue, but only
 * until its process runs again.  So a stall counts only if it goes on while we watch.
 */
static bool
has_been_watched(uint64 stall)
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

/* Should commits stay away from the ring for now?  Whoever first sees that change logs it. */
bool
health_is_stalled(void)
{
	uint64 stall;
	uint32 stalled;

	if (!ring_is_on_disk() || ring_nonce() == 0)
		return false;
	stall = find_stall();
	stalled = stall != 0;
	if (stalled == pg_atomic_read_u32(&shared->stall_is_logged) ||
		(stalled && !has_been_watched(stall)) ||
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

/* The ring is drained and unbound. */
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
