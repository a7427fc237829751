/*-------------------------------------------------------------------------
 *
 * running.c
 *	  What a running server does with its own ring.
 *
 * A run of the server never reuses an earlier run's ring.  This folder creates a new one, switches
 * it on and off, drains it, watches its device, and replaces or removes it.  Recovering WAL from
 * the ring of the previous run is the business of src/startup/ and src/recovery/.  The writes to
 * the ring are made by src/commit/ on a primary, and by src/standby/ on a standby.
 *
 * The ring is in one of the states in current_ring.h.  The postmaster creates it in STATE_WAITING
 * (first_ring.c).  When recovery has ended, or a standby begins to stream, it is activated if
 * nothing prevents that (lifecycle.c).  A marker in the data directory then says that crash
 * recovery needs this ring, and commits may use it.  The same WAL is soon synced in pg_wal, which
 * frees its space in the ring (drain.c).  To deactivate the ring, we drain all of it and remove
 * the marker.
 *
 * pg_wal is always a safe place for a commit, so most problems with the ring need not stop the
 * server.  The exceptions are a bad block in a flat ring (port/sigbus.c), and damaged WAL in a
 * ring that is the WAL buffers (segment/verify.c).  A background worker (watchdog.c) deactivates a
 * ring that is switched off, deleted or damaged, and makes a new block ring if it can
 * (replacement.c).  The ring's device may also hang.  So apart from the writes of commits and of
 * the walreceiver, a running server makes system calls on its ring only through child processes
 * that it can abandon (errand.c, health.c).
 *
 * There are three LWLocks.  The state lock is held throughout an activation or deactivation, and
 * is taken before the other two and before WALWriteLock.  The copy lock serializes commits'
 * copying of WAL into a flat ring, and protects the block writer's state.  The state changes under
 * both, so either one keeps it steady.  The drained lock keeps drain_catch_up() from running while
 * an activation resets the ring's positions.
 *
 * This file itself only sets up the shared memory and the locks.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/compat.h"
#include "port/shmem.h"
#include "running/errand.h"
#include "running/internal.h"
#include "running/running.h"
#include "settings/settings.h"
#include "utils/wait_event.h"

/*
 * Set up the shared memory, locks and wait events for the ring.  This is called twice, first from
 * shmem_request_hook and then from shmem_startup_hook.  No other process exists yet, so it takes
 * no lock.
 */
void
running_share(void)
{
	nvwal_shared = errand_share(sizeof(CurrentRing));
	if (settings.wants_ring && settings.writer->shared_size > 0)
		nvwal_ring.shared = errand_share(settings.writer->shared_size);
	if (settings.ring_is_replaceable)
		replacement_share();
	health_share();
	writer_support_share();
	if (process_shmem_requests_in_progress)
	{
		RequestNamedLWLockTranche("NvwalWrite", 1); /* only to name a wait event */
		RequestNamedLWLockTranche("NvwalState", 1);
		RequestNamedLWLockTranche("NvwalCopy", 1);
		RequestNamedLWLockTranche("NvwalDrained", 1);
		return;
	}

	nvwal_file = &nvwal_shared->file;
	nvwal_ring.host = &ring_host;
	nvwal_ring.store = settings.medium->store;
	nvwal_ring.positions = &nvwal_shared->positions;
	nvwal_ring.health = &nvwal_shared->health;
	nvwal_state_lock = &GetNamedLWLockTranche("NvwalState")->lock;
	nvwal_copy_lock = &GetNamedLWLockTranche("NvwalCopy")->lock;
	nvwal_drained_lock = &GetNamedLWLockTranche("NvwalDrained")->lock;
	nvwal_wait.write = PG_WAIT_LWLOCK | GetNamedLWLockTranche("NvwalWrite")->lock.tranche;
	nvwal_wait.persist = WaitEventExtensionNew("NvwalPersist");
	nvwal_wait.marker = WaitEventExtensionNew("NvwalMarker");
	nvwal_wait.drain = WaitEventExtensionNew("NvwalDrain");
}
