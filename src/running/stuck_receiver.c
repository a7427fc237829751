/*-------------------------------------------------------------------------
 *
 * stuck_receiver.c
 *	  Let recovery go on while the walreceiver is stuck at the ring's device.
 *
 * Before a promotion, the startup process tells the walreceiver to stop, and waits until it has.
 * A walreceiver that is in a write to a hung device can neither stop nor be killed.  So the
 * watchdog does that work for it: it syncs the received WAL, deactivates the ring, and reports
 * the walreceiver as stopped.
 *
 * That walreceiver has already written its WAL to the segment.  If its write to the ring ever
 * returns, it exits without touching the ring or pg_wal.  The postmaster starts no other
 * walreceiver until then.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/shmem.h"
#include "replication/walreceiver.h"
#include "running/running.h"
#include "storage/ipc.h"
#include "storage/spin.h"

typedef enum ReceiverWrite
{
	RECEIVER_NOT_WRITING,
	RECEIVER_WRITING,
	RECEIVER_LEFT_BEHIND,
} ReceiverWrite;

static struct
{
	pg_atomic_uint32 write; /* a ReceiverWrite */
	pg_atomic_uint64 nonce; /* of the ring that is being written */
} * shared;

static bool was_left_behind;

void
stuck_receiver_share(void)
{
	shared = shmem_share("nvwal walreceiver", sizeof(*shared));
}

/* The walreceiver calls this and the next around each write to the ring. */
void
stuck_receiver_begin_write(uint64 nonce)
{
	pg_atomic_write_u64(&shared->nonce, nonce);
	pg_write_barrier();
	pg_atomic_write_u32(&shared->write, RECEIVER_WRITING);
}

/* If the watchdog has reported this walreceiver as stopped meanwhile, exit. */
void
stuck_receiver_end_write(void)
{
	if (pg_atomic_exchange_u32(&shared->write, RECEIVER_NOT_WRITING) != RECEIVER_LEFT_BEHIND)
		return;
	was_left_behind = true;

	/* The watchdog has set WALRCV_STOPPED, which core's WalRcvDie() does not expect. */
	SpinLockAcquire(&WalRcv->mutex);
	WalRcv->walRcvState = WALRCV_STOPPING;
	SpinLockRelease(&WalRcv->mutex);
	proc_exit(0);
}

/*
 * Is this walreceiver exiting after it was reported as stopped?  It must then leave the ring
 * alone, since the server may be a primary by now.
 */
bool
stuck_receiver_was_left_behind(void)
{
	return was_left_behind;
}

/* For the watchdog: if the startup process is waiting for a stuck walreceiver, let it go on. */
void
stuck_receiver_leave_behind(void)
{
	uint32 writing = RECEIVER_WRITING;
	bool is_stuck;

	if (pg_atomic_read_u32(&shared->write) != RECEIVER_WRITING)
		return;

	/*
	 * The walreceiver is stuck if the device is stalled, or if it is still writing to a ring that
	 * has since been removed or replaced.
	 */
	if (!ring_is_stalled(&nvwal_ring) && pg_atomic_read_u64(&shared->nonce) == ring_nonce())
		return;

	/*
	 * Sync what the walreceiver has written, if it has been told to stop.  While it is in its
	 * write to the ring, its stream cannot end, so the ring's timeline cannot change.
	 */
	LWLockAcquire(nvwal_state_lock, LW_EXCLUSIVE);
	is_stuck = WalRcv->walRcvState == WALRCV_STOPPING &&
			   pg_atomic_read_u32(&shared->write) == RECEIVER_WRITING;
	if (is_stuck)
		drain_received_upto(GetWalRcvWriteRecPtr());
	LWLockRelease(nvwal_state_lock);
	if (!is_stuck)
		return;
	lifecycle_deactivate(STATE_WAITING);

	SpinLockAcquire(&WalRcv->mutex);
	is_stuck = WalRcv->walRcvState == WALRCV_STOPPING &&
			   pg_atomic_compare_exchange_u32(&shared->write, &writing, RECEIVER_LEFT_BEHIND);
	if (is_stuck)
		WalRcv->walRcvState = WALRCV_STOPPED;
	SpinLockRelease(&WalRcv->mutex);
	if (!is_stuck)
		return;
	ConditionVariableBroadcast(&WalRcv->walRcvStoppedCV);
	ereport(LOG,
			errmsg("recovery goes on without the walreceiver, which is stuck at the ring's device"),
			errdetail("All the WAL that it has received is in pg_wal."));
}
