/*-------------------------------------------------------------------------
 *
 * unpatched.c
 *	  A server without the core hook.
 *
 * Without the hook, nvwal cannot replace a commit's flush.  So it has core commit asynchronously,
 * keeps the transaction invisible meanwhile, and copies its WAL to the ring before the client
 * gets an answer.  This folder holds all the code that relies on core's internals for that:
 *
 * callbacks.c runs before and after each commit, as transaction callbacks.
 * placeholder.c keeps the commit invisible until it is durable.
 * session_locks.c keeps it out of the way of CREATE INDEX CONCURRENTLY.
 * wal_buffers.c finds the WAL buffers, and reads them.
 *
 * There is no callback for a WAL flush, a checkpoint or the end of recovery, so this file polls
 * for them.  docs/unpatched.md says why all this is safe.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "running/running.h"
#include "settings/settings.h"
#include "startup/startup.h"
#include "unpatched/unpatched.h"

/* Only the watchdog writes this.  It is shared so that it outlasts a restart of that process. */
static struct
{
	bool has_seen_end_of_recovery;
	XLogRecPtr checkpoint;		   /* the last checkpoint seen in pg_control */
	pg_atomic_uint32 buffer_check; /* a BufferCheckResult */
} * shared;

static const ControlFileData *control_file;
static void (*core_xlog_redo)(XLogReaderState *record);
static bool callback_runs_last;

/*
 * Wraps the XLOG resource manager's redo function, to track full_page_writes during replay.
 * After a promotion, it matters whether the old primary had that on.
 */
static void
xlog_redo_wrapper(XLogReaderState *record)
{
	page_images_before_replay(record);
	core_xlog_redo(record);
}

/*
 * Register the watchdog and the callbacks.  The watchdog is needed even if no ring is wanted, to
 * clean up after the previous run's ring when recovery ends.
 */
static void
install(void)
{
	if (IsPostmasterEnvironment)
		watchdog_register();
	callback_runs_last = callbacks_install(settings.wants_ring);
	if (!settings.wants_ring)
		return;

	session_locks_install();
	core_xlog_redo = RmgrTable[RM_XLOG_ID].rm_redo;
	RmgrTable[RM_XLOG_ID].rm_redo = xlog_redo_wrapper;
}

static void
share(void)
{
	shared = shmem_share("nvwal polling", sizeof(*shared));
	placeholder_share(nvwal_ring.writer != NULL);
	session_locks_share();
	if (shared == NULL)
		return;
	control_file = startup_control_file();
	shared->checkpoint = control_file->checkPoint;
	if (settings.wants_ring)
		wal_buffers_locate();
}

static const char *
obstacle(bool is_primary)
{
	if (!is_primary)
		return "a standby's ring needs the core hook";
	if (!callback_runs_last)
		return "this server's list of transaction callbacks is not as expected";
	if (placeholder_count() == 0)
		return "max_connections leaves no room for placeholders";

	switch (pg_atomic_read_u32(&shared->buffer_check))
	{
		case BUFFER_CHECK_PASSED:
			return NULL;
		case BUFFER_CHECK_FAILED:
			return "this server's WAL buffers do not match pg_wal";
		default:
			return "the watchdog has yet to check the WAL buffers";
	}
}

/* Has pg_control named a new checkpoint since we last looked?  False if its lock is busy. */
static bool
has_new_checkpoint(void)
{
	const XLogRecPtr last_seen = shared->checkpoint;

	/* A checkpoint holds this lock while it syncs pg_control. */
	if (!LWLockConditionalAcquire(ControlFileLock, LW_SHARED))
		return false;
	shared->checkpoint = control_file->checkPoint;
	LWLockRelease(ControlFileLock);
	return shared->checkpoint != last_seen;
}

/* Check that we have found the WAL buffers, and publish the result.  Warns if we have not. */
static void
verify_wal_buffers(void)
{
	const BufferCheckResult result = wal_buffers_verify();

	if (result == BUFFER_CHECK_FAILED)
		ereport(WARNING,
				errmsg("nvwal's ring is not active, because the WAL buffers do not match pg_wal"),
				errdetail(
					"This server may encrypt its WAL, or lay out its shared memory in another way.  Commits wait for fsync."),
				errhint("Use a build of community PostgreSQL, or a server with the core hook."));
	pg_atomic_write_u32(&shared->buffer_check, result);
}

/*
 * Act on the end of recovery, WAL flushes and checkpoints.  Returns true to be called again soon.
 */
static bool
poll_events(void)
{
	bool has_checkpointed;

	/*
	 * Crash recovery ends soon, so poll often.  A standby may stay in recovery for years, so poll
	 * at the usual rate, and notice its promotion up to a second late.
	 */
	if (RecoveryInProgress())
		return GetRecoveryState() != RECOVERY_STATE_ARCHIVE;

	if (!shared->has_seen_end_of_recovery)
		startup_recovery_ended(GetWALInsertionTimeLine());
	shared->has_seen_end_of_recovery = true;
	if (nvwal_ring.writer != NULL &&
		pg_atomic_read_u32(&shared->buffer_check) == BUFFER_CHECK_PENDING)
		verify_wal_buffers();

	/* Look for a checkpoint first, so that the drained position is sure to cover it. */
	has_checkpointed = has_new_checkpoint();
	drain_catch_up();
	if (has_checkpointed)
		lifecycle_checkpoint();
	return nvwal_ring.writer != NULL &&
		   pg_atomic_read_u32(&shared->buffer_check) == BUFFER_CHECK_PENDING;
}

const Server unpatched_server = {
	.install = install,
	.share = share,
	.obstacle = obstacle,
	.await_insertions = wal_buffers_wait_for_insertions,
	.read_page = wal_buffers_read_page,
	.poll_drained = drain_catch_up,
	.poll_events = poll_events,
};
