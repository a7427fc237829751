/*-------------------------------------------------------------------------
 *
 * lifecycle.c
 *	  Activate and deactivate the ring.
 *
 * Nothing is acknowledged from the ring unless the marker is durable.  There is one way to
 * give the ring up, whatever the reason: drain it, note it as spent, and remove the marker.
 *
 * None of that needs the ring's device, and nobody waits for the device with the state lock,
 * the copy lock or WALWriteLock.  So any process can give the ring up at any time.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "lifecycle/activation.h"
#include "lifecycle/lifecycle.h"
#include "lifecycle/page_images.h"
#include "live/live.h"
#include "port/compat.h"
#include "port/server.h"
#include "port/shmem.h"
#include "port/timer.h"
#include "postmaster/interrupt.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "replication/syncrep.h"
#include "segment/verify.h"
#include "settings/settings.h"
#include "utils/wait_event.h"

/* How long to go without a ring after the marker could not be made, in nanoseconds. */
#define MARKER_RETRY_INTERVAL UINT64CONST(5000000000)

Activation *activation;

static void unbind_ring(RingState next);

void
lifecycle_share(void)
{
	activation = shmem_share("nvwal activation", sizeof(Activation));
	hints_share();
	drain_age_share();
	drain_request_share();
	stuck_receiver_share();
}

/* A walreceiver may have yet to take up the reload. */
bool
lifecycle_is_switched_off(void)
{
	return activation->switched_off;
}

/* The copy lock keeps anyone from being in the middle of a staged persist. */
static void
set_state(RingState state)
{
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	pg_atomic_write_membarrier_u32(&nvwal_shared->state, state);
	LWLockRelease(nvwal_copy_lock);
}

/* Why the ring should not be active just now, or NULL. */
const char *
lifecycle_obstacle(bool is_primary)
{
	const char *unprotected = hints_obstacle(is_primary);

	if (!settings.enabled)
		return "nvwal.enabled is off";
	if (unprotected != NULL)
		return unprotected;
	if (is_primary && medium_needs_standby(settings.medium) && !syncrep_is_streaming())
		return "no synchronous standby is streaming";
	if (!is_primary && settings.medium->audience == AUDIENCE_NOBODY)
		return "a standby does not use a volatile ring";
	return server->obstacle(is_primary);
}

/* Is there a ring that is in use, or could be? */
static bool
has_usable_ring(void)
{
	return ring_state() != STATE_NO_RING && ring_state() < STATE_STOPPED;
}

/* The errno with which the last activation failed to make the marker, or 0. */
int
lifecycle_marker_error(void)
{
	return activation->marker_error;
}

/* Stock PostgreSQL could go on with a full data volume, so go on without the ring. */
static void
note_marker_error(int error)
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

/* Under the state lock, with a ring that is renewed to begin at "lsn". */
static void
bind_ring(TimeLineID timeline, XLogRecPtr lsn, bool streaming, bool cascaded)
{
	const RingWriter *writer = nvwal_ring.writer;

	/* A primary has been draining meanwhile, and has got further. */
	pg_atomic_fetch_add_u32(&activation->number, 1);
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

	/* A session that has seen a reload, and then no active ring, must be able to rely on that. */
	set_state(STATE_SWITCHING);
	if (ConfigReloadPending || activation->switched_off || hints_obstacle(!streaming) != NULL)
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
		note_marker_error(errno);
	pgstat_report_wait_end();
	set_state(activation->marker_error == 0 ? STATE_ACTIVE : STATE_WAITING);
}

/*
 * Begin to acknowledge from the ring, if its device answers.  A standby says how far it has
 * synced pg_wal, and whether a standby feeds it.  Only one process at a time does this: the
 * walreceiver, then the startup process, and then the watchdog.
 */
void
lifecycle_activate(TimeLineID timeline, XLogRecPtr received, bool cascaded)
{
	bool streaming = received != InvalidXLogRecPtr;
	XLogRecPtr lsn = streaming ? received : pg_atomic_read_u64(&nvwal_shared->positions.drained);
	const uint64 nonce = ring_nonce();
	RingState verdict;

	if (timer_now() < activation->marker_retry_at)
		return;
	verdict = health_renew(nonce, timeline, lsn);
	if (verdict == STATE_WAITING)
		return;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_state() == STATE_WAITING && ring_nonce() == nonce)
	{
		if (state_is_fault(verdict))
			unbind_ring(verdict);
		else
			bind_ring(timeline, lsn, streaming, cascaded);
	}
	LWLockRelease(nvwal_state_lock);
}

/* Under the state lock. */
static void
unbind_ring(RingState next)
{
	bool was_bound = ring_is_bound();

	if (ring_error(&nvwal_ring) != 0)
		next = health_write_fault();

	/*
	 * A commit that still saw the ring active had inserted its record by then, so this drain
	 * covers it.  A primary has no commits until recovery is declared over.
	 */
	if (was_bound)
	{
		set_state(STATE_SWITCHING);
		if (activation->streaming)
			drain_received();
		else if (!RecoveryInProgress())
			drain_inserted();
	}

	/* A block ring, or a faulty one, may still seem to hold WAL.  Record that it is obsolete. */
	pgstat_report_wait_start(nvwal_wait.marker);
	if (next == STATE_RING_DAMAGED || next == STATE_DEVICE_FAILED ||
		(was_bound && nvwal_ring.writer->renew != NULL))
		note_spent(nvwal_file->header.nonce);
	if (was_bound)
		marker_remove();
	pgstat_report_wait_end();
	set_state(next);
	if (state_is_fault(next))
		health_report_fault(next);
}

/* Stop acknowledging from the ring, and cut the tie to it.  May be in a critical section. */
void
lifecycle_deactivate(RingState next)
{
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (has_usable_ring())
		unbind_ring(next);
	LWLockRelease(nvwal_state_lock);
}

/* The same, if a write has failed.  The ring that it went to may have been replaced since. */
void
lifecycle_note_failed_write(void)
{
	if (ring_error(&nvwal_ring) == 0)
		return;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (has_usable_ring() && ring_error(&nvwal_ring) != 0)
		unbind_ring(STATE_DEVICE_FAILED);
	LWLockRelease(nvwal_state_lock);
}

/* The settings ask for another ring, or for none.  Give this one up, and forget any fault. */
void
lifecycle_give_up_ring(void)
{
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (has_usable_ring())
		unbind_ring(STATE_NO_RING);
	if (state_is_fault(ring_state()))
		set_state(STATE_NO_RING);
	LWLockAcquire(nvwal_copy_lock, LW_EXCLUSIVE);
	nvwal_shared->failure[0] = '\0';
	LWLockRelease(nvwal_copy_lock);
	LWLockRelease(nvwal_state_lock);
}

/*
 * Have the marker say that synchronous standbys may have WAL that is only in the ring.  Returns
 * false if it cannot, and then they must get none.
 */
bool
lifecycle_note_waiting(void)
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
 * The last watchdog may have failed halfway through a switch.  One that is still under way is
 * not waited for: if its process were killed with the postmaster, we would wait for ever.
 */
void
lifecycle_finish_switch(void)
{
	if (ring_state() != STATE_SWITCHING ||
		!LWLockConditionalAcquire(nvwal_state_lock, LW_EXCLUSIVE))
		return;
	if (ring_state() == STATE_SWITCHING)
		unbind_ring(STATE_WAITING);
	LWLockRelease(nvwal_state_lock);
}

/* Say why an enabled ring is not active. */
static void
report_obstacle(bool is_primary, bool is_start)
{
	const char *unprotected = hints_obstacle(is_primary);
	bool has_no_name = SyncRepStandbyNames[0] == '\0';

	if (unprotected != NULL)
		ereport(WARNING, errmsg("nvwal's ring is not active, because %s", unprotected),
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

/* The server is about to take writes, or without the hook has just begun to. */
void
lifecycle_end_of_recovery(TimeLineID timeline)
{
	/* Core flushes each record that it writes as recovery ends, but need not. */
	XLogRecPtr lsn = drain_inserted();

	/* This needs the hook, so nobody else writes WAL yet.  It may be long before anyone does. */
	if (nvwal_ring.writer != NULL && nvwal_ring.writer->is_buffers)
		verify_begin(nvwal_ring.data, nvwal_ring.size, lsn);

	/* A standby may have received more than the new timeline keeps. */
	pg_atomic_write_u64(&nvwal_shared->positions.persisted, InvalidXLogRecPtr);
	pg_atomic_write_u64(&nvwal_shared->positions.drained, lsn);
	hints_end_of_recovery();
	if (!settings.enabled || ring_state() != STATE_WAITING)
		return;
	if (medium_needs_standby(settings.medium) || hints_obstacle(true) != NULL)
		report_obstacle(true, true);
	else if (server->obstacle(true) == NULL)
		lifecycle_activate(timeline, InvalidXLogRecPtr, false);
}

/* WAL without page images is about to be replayed, or written if "is_primary".  Drain first. */
void
lifecycle_images_off(bool is_primary)
{
	bool was_active;

	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	was_active = ring_is_active() && activation->streaming != is_primary;
	if (ring_is_bound() && activation->streaming != is_primary)
		unbind_ring(STATE_WAITING);
	LWLockRelease(nvwal_state_lock);
	if (was_active)
		report_obstacle(is_primary, false);
}

/*
 * A checkpoint has completed.  Have the ring's file say so, and then the marker, which lets a
 * start tell the file from an old copy of it.  If the device does not answer, neither does.
 */
void
lifecycle_checkpoint(void)
{
	XLogRecPtr drained = pg_atomic_read_u64(&nvwal_shared->positions.drained);
	const uint64 nonce = ring_nonce();
	RingState verdict;

	hints_note_checkpoint();
	if (!ring_is_active() || nvwal_ring.writer->record_start == NULL)
		return;
	verdict = health_record_start(nonce, drained);
	lifecycle_note_failed_write();
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (verdict == STATE_ACTIVE && ring_is_active() && ring_nonce() == nonce)
		marker_advance(drained);
	LWLockRelease(nvwal_state_lock);
}

/*
 * Have the marker say how far the ring has been written, if that has changed.  A start can then
 * tell the ring's file from any copy that was made before now.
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

	/* Without the lock, which a standby's replay may need meanwhile. */
	marker_record_written(files, nvwal_file->header.nonce, upto);
}

/* Have the ring follow the settings, its device, and the standbys that it may need. */
void
lifecycle_adjust(void)
{
	bool is_primary = !RecoveryInProgress();
	bool wanted;

	/* Before the state changes, for a walreceiver that has yet to take up the reload. */
	activation->switched_off = !settings.enabled;
	pg_memory_barrier();
	if (!is_primary)
		hints_look_for_restartpoint();
	if (!has_usable_ring())
		return;

	wanted = lifecycle_obstacle(is_primary) == NULL;
	health_forget_killed_errand();
	(void) health_is_stalled();
	lifecycle_note_failed_write();
	if (wanted && is_primary && ring_state() == STATE_WAITING)
	{
		lifecycle_activate(GetWALInsertionTimeLine(), InvalidXLogRecPtr, false);
		if (ring_is_active())
			ereport(LOG, errmsg("nvwal's ring is active"));
	}
	else if (!wanted && ring_is_bound() && (is_primary || activation->streaming))
	{
		lifecycle_deactivate(STATE_WAITING);
		if (settings.enabled)
			report_obstacle(is_primary, false);
		else
			ereport(LOG, errmsg("nvwal is switched off"),
					errdetail("All commits are in pg_wal, and a crash would need no ring."));
	}
}

/* Give an active ring up if a start could not use it. */
void
lifecycle_check(void)
{
	uint32 activations = pg_atomic_read_u32(&activation->number);
	RingState verdict;
	struct stat st;

	pg_read_barrier();
	if (!ring_is_active())
		return;
	verdict = health_check(ring_nonce());

	/*
	 * The check of a ring that has been reset meanwhile means nothing.  Nor do we queue behind
	 * an activation: a wait for a lock misses the postmaster's death.
	 */
	if (!ring_is_active())
		return;
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	if (ring_is_active() && activations == pg_atomic_read_u32(&activation->number))
	{
		if (!state_is_fault(verdict) && stat(MARKER_FILE, &st) != 0 && errno == ENOENT)
			verdict = STATE_MARKER_DELETED;
		if (state_is_fault(verdict))
			unbind_ring(verdict);
	}
	LWLockRelease(nvwal_state_lock);
}
