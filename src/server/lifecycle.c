/*-------------------------------------------------------------------------
 *
 * lifecycle.c
 *	  Activate and deactivate the ring.
 *
 * Nothing is acknowledged from the ring unless the marker is durable, and the
 * marker goes only once the ring is durably empty, or drained and noted as spent.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "recovery/marker.h"
#include "recovery/note.h"
#include "replication/syncrep.h"
#include "segment/verify.h"
#include "server/drain.h"
#include "server/lifecycle.h"
#include "server/settings.h"
#include "server/syncrep.h"
#include "utils/wait_event.h"

/* The copy lock keeps anyone from being in the middle of a staged persist. */
static void
set_state(RingState state)
{
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	pg_atomic_write_membarrier_u32(&nvwal_shared->state, state);
	LWLockRelease(nvwal_copy_lock);
}

/* Would the next start fail to find the file that we have mapped? */
static bool
ring_file_is_gone(void)
{
	struct stat named;
	struct stat mapped;

	if (stat(nvwal_file.path, &named) != 0)
		return errno == ENOENT || errno == ENOTDIR;
	return fstat(nvwal_file.fd, &mapped) == 0 &&
		   (named.st_dev != mapped.st_dev || named.st_ino != mapped.st_ino);
}

/* Return the state to go to if the ring file is of no use, else STATE_ACTIVE. */
static RingState
check_ring_file(void)
{
	if (ring_file_is_gone())
		return STATE_RING_DELETED;
	return nvwal_ring.writer->is_intact(&nvwal_ring, &nvwal_file.header) ? STATE_ACTIVE :
																		   STATE_RING_DAMAGED;
}

/* The ring is drained and unbound, for good. */
static void
give_up_ring(RingState state)
{
	if (state == STATE_RING_DAMAGED)
		ringfile_remove(&nvwal_file);
	ereport(WARNING,
			state == STATE_MARKER_DELETED ?
				errmsg("marker \"%s\" was deleted under the running server", MARKER_DIR) :
			state == STATE_RING_DELETED ?
				errmsg("ring file \"%s\" was deleted under the running server", nvwal_file.path) :
				errmsg("ring file \"%s\" was damaged under the running server", nvwal_file.path),
			errdetail("All commits are now in pg_wal, and new ones wait for fsync."),
			errhint("%s",
					state == STATE_RING_DAMAGED ?
						"Find what writes to the ring directory, check its device, and restart the server." :
						"Stop whatever deleted it, such as a cleaner of temporary files or systemd's RemoveIPC, and restart the server."));
}

/* A primary may be draining meanwhile, so its ring begins where that has got to. */
static void
reset_ring(TimeLineID timeline, XLogRecPtr received)
{
	/* An activation or deactivation that failed halfway can have left these. */
	if (access(MARKER_DIR, F_OK) == 0)
		marker_remove();
	note_forget_spent(nvwal_file.header.nonce);
	LWLockAcquire(WALWriteLock, LW_EXCLUSIVE);
	nvwal_ring.writer->reset(&nvwal_ring, timeline,
							 received != InvalidXLogRecPtr ?
								 received :
								 pg_atomic_read_u64(&nvwal_shared->positions.drained));
	LWLockRelease(WALWriteLock);
}

/* Begin to acknowledge from the ring.  A standby says how far it has synced pg_wal. */
void
lifecycle_activate(TimeLineID timeline, XLogRecPtr received)
{
	bool streaming = received != InvalidXLogRecPtr;
	RingState fault;

	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	fault = ring_state() == STATE_WAITING ? check_ring_file() : STATE_ACTIVE;
	if (fault != STATE_ACTIVE)
	{
		set_state(fault);
		if (fault == STATE_RING_DAMAGED)
			note_spent(nvwal_file.header.nonce);
		give_up_ring(fault);
	}
	if (ring_state() == STATE_WAITING)
	{
		reset_ring(timeline, received);
		pgstat_report_wait_start(nvwal_wait.marker);
		marker_create(nvwal_file.path, nvwal_file.header.nonce, settings.medium, timeline,
					  streaming && nvwal_shared->upstream.is_standby);
		pgstat_report_wait_end();
		nvwal_shared->streaming = streaming;
		nvwal_shared->timeline = timeline;
		set_state(STATE_ACTIVE);
	}
	LWLockRelease(nvwal_state_lock);
}

/* Stop acknowledging from the ring, and cut the tie to it. */
void
lifecycle_deactivate(RingState next)
{
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_is_bound())
	{
		bool sealed;

		/*
		 * A commit that still saw the ring active had inserted its record by
		 * then, so this drain covers it, and leaves start at or past any end.
		 */
		set_state(STATE_DRAINING);
		if (nvwal_shared->streaming)
			drain_received();
		else
			drain_inserted();

		/*
		 * All is in pg_wal now, so a ring that cannot be sealed costs nothing.  A sealed one
		 * hears of no checkpoint, and would look like an old copy: let none complete.
		 */
		LWLockAcquire(WALWriteLock, LW_EXCLUSIVE);
		sealed = nvwal_ring.writer->seal == NULL || nvwal_ring.writer->seal(&nvwal_ring);
		if (!sealed && next != STATE_RING_DELETED)
			next = STATE_RING_DAMAGED;
		pgstat_report_wait_start(nvwal_wait.marker);

		/* The file may come back and seem to hold WAL, which would stop a start with no marker. */
		if (!sealed || next == STATE_RING_DAMAGED)
			note_spent(nvwal_file.header.nonce);
		marker_remove();
		pgstat_report_wait_end();
		LWLockRelease(WALWriteLock);
		set_state(next);
		if (next > STATE_STOPPED)
			give_up_ring(next);
	}
	LWLockRelease(nvwal_state_lock);
}

static void
report_no_standby(int elevel)
{
	ereport(elevel, errmsg("nvwal's ring is not active, so commits will be fsynced"),
			errdetail("Medium \"%s\" is used only while a synchronous physical standby is streaming.",
					  settings.medium->name),
			SyncRepStandbyNames[0] == '\0' ? errhint("Name one in \"synchronous_standby_names\".") :
											 0);
}

/* The server is about to take writes.  The walreceiver is gone by now. */
void
lifecycle_end_of_recovery(void)
{
	/* Core flushes each record that it writes as recovery ends, but need not. */
	XLogRecPtr lsn = drain_inserted();

	/* Nobody else writes WAL yet, and it may be long before anyone does. */
	if (nvwal_ring.writer != NULL && nvwal_ring.writer->is_buffers)
		verify_begin(nvwal_ring.data, nvwal_ring.size, lsn);

	/* A standby may have received more than the new timeline keeps. */
	pg_atomic_write_u64(&nvwal_shared->positions.persisted, InvalidXLogRecPtr);
	pg_atomic_write_u64(&nvwal_shared->positions.drained, lsn);
	if (!settings.enabled || ring_state() != STATE_WAITING)
		return;
	if (medium_needs_standby(settings.medium))
		report_no_standby(SyncRepStandbyNames[0] == '\0' ? WARNING : LOG);
	else
		lifecycle_activate(GetWALInsertionTimeLineIfSet(), InvalidXLogRecPtr);
}

/* Have the ring follow nvwal.enabled, and the standbys that it may need. */
void
lifecycle_adjust(void)
{
	bool is_primary = !RecoveryInProgress();
	bool wanted = settings.enabled &&
				  (!is_primary || !medium_needs_standby(settings.medium) || syncrep_is_streaming());
	RingState state = ring_state();

	/* Before the state changes, for a walreceiver that has yet to take up the reload. */
	nvwal_shared->switched_off = !settings.enabled;

	/* A standby's walreceiver activates it, and a primary's cannot be drained during recovery. */
	if (wanted && is_primary && state == STATE_WAITING)
	{
		lifecycle_activate(GetWALInsertionTimeLine(), InvalidXLogRecPtr);
		if (ring_is_active())
			ereport(LOG, errmsg("nvwal's ring is active"));
	}
	else if (is_primary && state == STATE_DRAINING)
		lifecycle_deactivate(STATE_WAITING); /* the last watchdog failed halfway */
	else if (!wanted && ring_is_bound() && (is_primary || nvwal_shared->streaming))
	{
		lifecycle_deactivate(STATE_WAITING);
		if (settings.enabled)
			report_no_standby(LOG);
		else
			ereport(LOG, errmsg("nvwal is switched off"),
					errdetail("All commits are in pg_wal, and a crash would need no ring."));
	}
}

/* Return the state to deactivate into if a file is gone or damaged, else STATE_ACTIVE. */
RingState
lifecycle_check_files(void)
{
	RingState result = STATE_ACTIVE;
	struct stat st;

	/* A primary's ring cannot be drained until recovery is declared over. */
	LWLockAcquire(nvwal_state_lock, LW_SHARED);
	if (ring_is_active() && (nvwal_shared->streaming || !RecoveryInProgress()))
	{
		result = check_ring_file();
		if (result == STATE_ACTIVE && stat(MARKER_FILE, &st) != 0 && errno == ENOENT)
			result = STATE_MARKER_DELETED;
	}
	LWLockRelease(nvwal_state_lock);
	return result;
}
