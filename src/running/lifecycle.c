/*-------------------------------------------------------------------------
 *
 * lifecycle.c
 *	  Activate and deactivate the ring, and keep the marker up to date.
 *
 * To activate the ring is to reset it and create the marker; from then on commits may use it.  No
 * commit is acknowledged from the ring unless the marker is durable.
 *
 * There is one way to deactivate it, whatever the reason.  We drain it, write a note that it is
 * "spent" if its file might still seem to hold WAL, and remove the marker.  The drain stores to a
 * flat ring's mapping, but none of those steps makes a system call on the ring's device.  Nobody
 * waits for that device while holding the state lock, the copy lock or WALWriteLock.  So any
 * process can deactivate the ring at any time, even if the device hangs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "port/compat.h"
#include "port/server.h"
#include "port/shmem.h"
#include "port/timer.h"
#include "postmaster/interrupt.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "replication/syncrep.h"
#include "running/internal.h"
#include "running/running.h"
#include "segment/verify.h"
#include "settings/settings.h"
#include "utils/wait_event.h"

/* How long to go without a ring after the marker could not be made, in nanoseconds. */
#define MARKER_RETRY_INTERVAL UINT64CONST(5000000000)

Activation *activation;

static void deactivate_locked(RingState next);

void
lifecycle_share(void)
{
	activation = shmem_share("nvwal activation", sizeof(Activation));
	page_images_share();
	drain_age_share();
	drain_request_share();
	stuck_receiver_share();
}

/* Has the watchdog seen nvwal.enabled go off?  A walreceiver may not have reloaded yet. */
bool
lifecycle_is_switched_off(void)
{
	return activation->switched_off;
}

/*
 * Change the ring's state.  The copy lock ensures that nobody is halfway through a staged write.
 */
static void
set_state(RingState state)
{
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	pg_atomic_write_membarrier_u32(&nvwal_shared->state, state);
	LWLockRelease(nvwal_copy_lock);
}

/* Return the reason why the ring should not be active now, or NULL if there is none. */
const char *
lifecycle_inactive_reason(bool is_primary)
{
	const char *no_images = page_images_missing_reason(is_primary);

	if (!settings.enabled)
		return "nvwal.enabled is off";
	if (no_images != NULL)
		return no_images;
	if (is_primary && medium_needs_standby(settings.medium) && !sync_standbys_are_streaming())
		return "no synchronous standby is streaming";
	if (!is_primary && settings.medium->audience == AUDIENCE_NOBODY)
		return "a standby does not use a volatile ring";
	return server->obstacle(is_primary);
}

/* The errno with which the last activation failed to make the marker, or 0. */
int
lifecycle_marker_error(void)
{
	return activation->marker_error;
}

/*
 * Record that the marker could not be made, and warn the first time.  This is no error, because
 * stock PostgreSQL could go on with a full data volume.  We try again later.
 */
static void
report_marker_error(int error)
{
	errno = error;
	if (activation->marker_error == 0)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not create marker \"%s\": %m", MARKER_DIR),
				errdetail("The ring is not used until that works, so WAL is fsynced."),
				errhint("Check the free space of the data directory and of pg_wal."));
	activation->marker_error = error;
	activation->marker_retry_at = timer_now() + MARKER_RETRY_INTERVAL;
}

/*
 * Reset the ring's positions, create the marker, and make the ring active.  It stays in
 * STATE_WAITING if that fails.  The caller holds the state lock, and health_renew() has prepared
 * the file to begin at "lsn".
 */
static void
activate_locked(TimeLineID timeline, XLogRecPtr lsn, bool streaming, bool cascaded)
{
	const RingWriter *writer = nvwal_ring.writer;

	pg_atomic_fetch_add_u32(&activation->number, 1);

	/*
	 * A primary may have drained past "lsn" meanwhile, so its ring starts at the current drained
	 * position.  The two locks keep that position from moving.
	 */
	LWLockAcquire(WALWriteLock, LW_EXCLUSIVE);
	LWLockAcquire(nvwal_drained_lock, LW_EXCLUSIVE);
	writer->reset(&nvwal_ring, timeline,
				  streaming ? lsn : pg_atomic_read_u64(&nvwal_shared->positions.drained));
	LWLockRelease(nvwal_drained_lock);
	LWLockRelease(WALWriteLock);
	activation->streaming = streaming;
	nvwal_shared->timeline = timeline;
	drain_age_reset();
	activation->marker_says_waited = false;
	activation->marker_says_written = Max(lsn,
										  pg_atomic_read_u64(&nvwal_shared->positions.persisted));

	/*
	 * Enter STATE_SWITCHING before we check the settings for the last time, and give up if a
	 * reload is pending.  A session that has reloaded the settings, and then finds the ring
	 * inactive, can thus be sure that we will not activate it under the old settings.
	 */
	set_state(STATE_SWITCHING);
	if (ConfigReloadPending || activation->switched_off ||
		page_images_missing_reason(!streaming) != NULL)
	{
		set_state(STATE_WAITING);
		return;
	}
	pgstat_report_wait_start(nvwal_wait.marker);
	note_forget_spent(nvwal_file->header.nonce);
	if (marker_create(nvwal_file, settings.medium, timeline, cascaded,
					  writer->record_start != NULL ? lsn : InvalidXLogRecPtr))
		activation->marker_error = 0;
	else
		report_marker_error(errno);
	pgstat_report_wait_end();
	set_state(activation->marker_error == 0 ? STATE_ACTIVE : STATE_WAITING);
}

/*
 * Try to activate the ring.  Nothing happens if its device does not answer, or if it is too soon
 * after a failure to make the marker.  If the ring's file turns out to be deleted or damaged, or
 * its device fails, the ring enters that fault state.
 *
 * On a standby, "received" is how far pg_wal is synced, and "cascaded" says whether the upstream
 * server is a standby.  A primary passes InvalidXLogRecPtr.  Only one process at a time calls
 * this: the walreceiver, then the startup process, and then the watchdog.
 */
void
lifecycle_activate(TimeLineID timeline, XLogRecPtr received, bool cascaded)
{
	bool streaming = received != InvalidXLogRecPtr;
	XLogRecPtr lsn = streaming ? received : pg_atomic_read_u64(&nvwal_shared->positions.drained);
	const uint64 nonce = ring_nonce();
	RingState outcome;

	if (timer_now() < activation->marker_retry_at)
		return;
	outcome = health_renew(nonce, timeline, lsn);
	if (outcome == STATE_WAITING)
		return;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_state() == STATE_WAITING && ring_nonce() == nonce)
	{
		if (state_is_fault(outcome))
			deactivate_locked(outcome);
		else
			activate_locked(timeline, lsn, streaming, cascaded);
	}
	LWLockRelease(nvwal_state_lock);
}

/*
 * Drain the ring, remove the marker, and enter state "next", or the fault state if a write has
 * failed.  The caller holds the state lock.
 */
static void
deactivate_locked(RingState next)
{
	bool may_have_marker = ring_may_have_marker();

	if (ring_error(&nvwal_ring) != 0)
		next = health_write_fault();

	/*
	 * A commit that still saw the ring active had inserted its record by then, so this drain
	 * covers it.  A primary has no commits until recovery is declared over.
	 */
	if (may_have_marker)
	{
		set_state(STATE_SWITCHING);
		if (activation->streaming)
			drain_received();
		else if (!RecoveryInProgress())
			drain_inserted();
	}

	/*
	 * A block ring, or a ring that is damaged or has failed, may still seem to hold WAL.  Record
	 * that it is obsolete.
	 */
	pgstat_report_wait_start(nvwal_wait.marker);
	if (next == STATE_RING_DAMAGED || next == STATE_DEVICE_FAILED ||
		(may_have_marker && nvwal_ring.writer->renew != NULL))
		note_mark_spent(nvwal_file->header.nonce);
	if (may_have_marker)
		marker_remove();
	pgstat_report_wait_end();
	set_state(next);
	if (state_is_fault(next))
		health_report_fault(next);
}

/* Deactivate a usable ring, and enter state "next".  May be called in a critical section. */
void
lifecycle_deactivate(RingState next)
{
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_is_usable())
		deactivate_locked(next);
	LWLockRelease(nvwal_state_lock);
}

/*
 * Deactivate the ring if a write to it has failed.  We check again under the lock, because the
 * ring may have been replaced meanwhile.
 */
void
lifecycle_handle_failed_write(void)
{
	if (ring_error(&nvwal_ring) == 0)
		return;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_is_usable() && ring_error(&nvwal_ring) != 0)
		deactivate_locked(STATE_DEVICE_FAILED);
	LWLockRelease(nvwal_state_lock);
}

/* Deactivate the ring and clear any fault, because the settings ask for another ring or none. */
void
lifecycle_give_up_ring(void)
{
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_is_usable())
		deactivate_locked(STATE_NO_RING);
	if (state_is_fault(ring_state()))
		set_state(STATE_NO_RING);
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	nvwal_shared->failure[0] = '\0';
	LWLockRelease(nvwal_copy_lock);
	LWLockRelease(nvwal_state_lock);
}

/*
 * Record in the marker that synchronous standbys may have WAL that is only in the ring.  On
 * medium replicated that is always so, and nothing needs recording.
 *
 * Returns false if it could not be recorded.  A commit that waits for standbys must then not use
 * the ring.  With wal_level = logical, the standbys are then also sent only drained WAL.
 */
bool
lifecycle_record_standby_wait(void)
{
	bool is_noted = activation->marker_says_waited;

	if (is_noted || medium_needs_standby(settings.medium))
		return true;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_is_active() && !activation->marker_says_waited)
		activation->marker_says_waited = marker_add(MARKER_WAITED);
	is_noted = activation->marker_says_waited;
	LWLockRelease(nvwal_state_lock);
	return is_noted;
}

/*
 * Deactivate the ring if an earlier watchdog exited halfway through an activation or
 * deactivation.  If the state lock is busy, another process may still be switching the ring.  We
 * do not wait for the lock: if that process were killed along with the postmaster, we would wait
 * for ever.
 */
void
lifecycle_finish_switch(void)
{
	if (ring_state() != STATE_SWITCHING ||
		!LWLockConditionalAcquire(nvwal_state_lock, LW_EXCLUSIVE))
		return;
	if (ring_state() == STATE_SWITCHING)
		deactivate_locked(STATE_WAITING);
	LWLockRelease(nvwal_state_lock);
}

/* Log why the ring is not active, if it lacks full-page images or a synchronous standby. */
static void
report_inactive(bool is_primary, bool is_start)
{
	const char *no_images = page_images_missing_reason(is_primary);
	bool has_no_name = SyncRepStandbyNames[0] == '\0';

	if (no_images != NULL)
		ereport(WARNING, errmsg("nvwal's ring is not active, because %s", no_images),
				errdetail(
					"Losing the ring could then leave rows out of an index, so commits are fsynced."),
				errhint("%s",
						!XLogIsNeeded() ?
							"Set \"wal_level\" to replica, and restart the server." :
							"The ring is used again after a checkpoint with \"full_page_writes\" on."));
	else if (is_primary && medium_needs_standby(settings.medium))
		ereport(is_start && has_no_name ? WARNING : LOG,
				errmsg("nvwal's ring is not active, so commits will be fsynced"),
				errdetail("Medium \"%s\" is used only while a synchronous physical standby is streaming.",
						  settings.medium->name),
				has_no_name ? errhint("Name one in \"synchronous_standby_names\".") : 0);
}

/*
 * Reset the positions for a primary, and activate the ring if nothing prevents that.  With the
 * hook, this is called just before the server accepts writes.  Without it, it is called just
 * after.
 *
 * On medium replicated, the watchdog activates the ring later, once a synchronous standby
 * streams.
 */
void
lifecycle_end_of_recovery(TimeLineID timeline)
{
	/*
	 * Core happens to flush each record that it writes as recovery ends, but do not rely on it.
	 */
	XLogRecPtr lsn = drain_inserted();

	/*
	 * In mode mapped, start checking the WAL buffers from here.  That mode needs the hook, so
	 * nobody else is writing WAL yet.
	 */
	if (nvwal_ring.writer != NULL && nvwal_ring.writer->is_buffers)
		verify_begin(nvwal_ring.data, nvwal_ring.size, lsn);

	/*
	 * Forget the positions that we reached as a standby.  They may be past the point where the
	 * new timeline begins.
	 */
	pg_atomic_write_u64(&nvwal_shared->positions.persisted, InvalidXLogRecPtr);
	pg_atomic_write_u64(&nvwal_shared->positions.drained, lsn);
	page_images_end_of_recovery();
	if (!settings.enabled || ring_state() != STATE_WAITING)
		return;
	if (medium_needs_standby(settings.medium) || page_images_missing_reason(true) != NULL)
		report_inactive(true, true);
	else if (server->obstacle(true) == NULL)
		lifecycle_activate(timeline, InvalidXLogRecPtr, false);
}

/*
 * Deactivate the ring, because there will be WAL without full-page images.  With "is_primary", this
 * server is about to write such WAL, and we deactivate a primary's ring.  Otherwise it is about to
 * replay some, and we deactivate a ring that the walreceiver has activated.
 */
void
lifecycle_images_off(bool is_primary)
{
	bool was_active;

	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	was_active = ring_is_active() && activation->streaming != is_primary;
	if (ring_may_have_marker() && activation->streaming != is_primary)
		deactivate_locked(STATE_WAITING);
	LWLockRelease(nvwal_state_lock);
	if (was_active)
		report_inactive(is_primary, false);
}

/*
 * Called after each checkpoint on a primary.  Tell page_images.c of the new checkpoint.
 *
 * For an active block ring, also record the drained position in the ring's file, and then in the
 * marker.  A start compares the two to detect an old copy of the file.  If the device does not
 * answer, the marker is left as it is.
 */
void
lifecycle_checkpoint(void)
{
	XLogRecPtr drained = pg_atomic_read_u64(&nvwal_shared->positions.drained);
	const uint64 nonce = ring_nonce();
	RingState outcome;

	page_images_read_checkpoint();
	if (!ring_is_active() || nvwal_ring.writer->record_start == NULL)
		return;
	outcome = health_record_start(nonce, drained);
	lifecycle_handle_failed_write();
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (outcome == STATE_ACTIVE && ring_is_active() && ring_nonce() == nonce)
		marker_advance(drained);
	LWLockRelease(nvwal_state_lock);
}

/*
 * Record in the marker how far the ring has been written, if that has advanced.  A start can then
 * detect a copy of the ring's file that was made before now.
 */
void
lifecycle_record_written(void)
{
	const RingWriter *writer = nvwal_ring.writer;
	XLogRecPtr upto = InvalidXLogRecPtr;
	WrittenFiles files;

	if (!ring_is_active() || !LWLockConditionalAcquire(nvwal_state_lock, LW_EXCLUSIVE))
		return;
	if (ring_is_active())
		upto = writer->written != NULL ? writer->written(&nvwal_ring) :
										 pg_atomic_read_u64(&nvwal_shared->positions.persisted);
	if (upto <= activation->marker_says_written)
	{
		LWLockRelease(nvwal_state_lock);
		return;
	}
	activation->marker_says_written = upto;
	files = marker_open_written();
	LWLockRelease(nvwal_state_lock);

	/* Write without the lock, because a standby's replay may need it meanwhile. */
	marker_record_written(files, nvwal_file->header.nonce, upto);
}

/*
 * Activate or deactivate the ring, as the settings, its device and the synchronous standbys now
 * require.  The watchdog calls this each time it wakes up.  On a standby this only deactivates,
 * because the walreceiver activates the ring there.
 */
void
lifecycle_adjust(void)
{
	bool is_primary = !RecoveryInProgress();
	bool wanted;

	/* Publish this before the state changes, for a walreceiver that has not reloaded yet. */
	activation->switched_off = !settings.enabled;
	pg_memory_barrier();
	if (!is_primary)
		page_images_poll_restartpoint();
	if (!ring_is_usable())
		return;

	wanted = lifecycle_inactive_reason(is_primary) == NULL;
	health_forget_killed_errand();
	(void) health_is_stalled();
	lifecycle_handle_failed_write();
	if (wanted && is_primary && ring_state() == STATE_WAITING)
	{
		lifecycle_activate(GetWALInsertionTimeLine(), InvalidXLogRecPtr, false);
		if (ring_is_active())
			ereport(LOG, errmsg("nvwal's ring is active"));
	}
	else if (!wanted && ring_may_have_marker() && (is_primary || activation->streaming))
	{
		lifecycle_deactivate(STATE_WAITING);
		if (settings.enabled)
			report_inactive(is_primary, false);
		else
			ereport(LOG, errmsg("nvwal is switched off"),
					errdetail("All commits are in pg_wal, and a crash would need no ring."));
	}
}

/* Deactivate the ring if its file or the marker has been deleted, or the file is damaged. */
void
lifecycle_check(void)
{
	uint32 activations = pg_atomic_read_u32(&activation->number);
	RingState outcome;
	struct stat st;

	pg_read_barrier();
	if (!ring_is_active())
		return;
	outcome = health_check(ring_nonce());

	/*
	 * Ignore the result if the ring has been deactivated or activated again meanwhile.  Test that
	 * before locking too, so as not to queue behind an activation: a wait for an LWLock does not
	 * notice the postmaster's death.
	 */
	if (!ring_is_active())
		return;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_is_active() && activations == pg_atomic_read_u32(&activation->number))
	{
		if (!state_is_fault(outcome) && stat(MARKER_FILE, &st) != 0 && errno == ENOENT)
			outcome = STATE_MARKER_DELETED;
		if (state_is_fault(outcome))
			deactivate_locked(outcome);
	}
	LWLockRelease(nvwal_state_lock);
}
