/*-------------------------------------------------------------------------
 *
 * shmem.h
 *	  The module's shared memory, locks and wait events.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SHMEM_H
#define NVWAL_SHMEM_H

#include "ring/ringfile.h"
#include "ring/writer.h"
#include "segment/segwrite.h"
#include "storage/lwlock.h"
#include "storage/spin.h"

typedef enum RingState
{
	STATE_NO_RING,
	STATE_WAITING, /* for recovery to end, a stream, the device, or an obstacle to go */
	STATE_ACTIVE,
	STATE_SWITCHING,	/* not active, but the marker may be there */
	STATE_STOPPED,		/* this and the rest are final */
	STATE_RING_DELETED, /* this and the rest are faults */
	STATE_MARKER_DELETED,
	STATE_RING_DAMAGED,
	STATE_DEVICE_FAILED,
} RingState;

/* What the walreceiver found when it last connected. */
typedef struct Upstream
{
	TimeLineID timeline; /* 0 until it has */
	XLogRecPtr lsn;
	bool is_standby;
} Upstream;

typedef struct NvwalShared
{
	RingPositions positions;
	char padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint32 state; /* a RingState; changed under both locks */
	bool streaming;			/* is it the walreceiver's ring? */
	bool switched_off;		/* nvwal.enabled, as the watchdog last saw it */
	bool marker_says_waited;
	TimeLineID timeline;
	pg_atomic_uint32 activations;

	char more_padding[PG_CACHE_LINE_SIZE];
	RingHealth health;
	pg_atomic_uint64 errand_stalled_from; /* as in RingHealth, for the errand that is out */
	pg_atomic_uint32 errand_pid;
	pg_atomic_uint32 stall_is_logged;
	pg_atomic_uint32 gates[RING_MAX_WRITES]; /* see host.c */

	char last_padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint64 drain_cost; /* see drain.c */
	SegmentShared segments;

	pg_atomic_uint32 prepared_without_locks[4096]; /* see rowlocks.c */

	slock_t upstream_mutex; /* only the walreceiver writes */
	Upstream upstream;
} NvwalShared;

typedef struct WaitEvents
{
	uint32 persist;
	uint32 write;
	uint32 marker;
} WaitEvents;

extern NvwalShared *nvwal_shared; /* NULL unless preloaded */
extern LWLock *nvwal_state_lock;  /* serializes the life cycle; taken first */
extern LWLock *nvwal_copy_lock;	  /* serializes staging into the ring */
extern WaitEvents nvwal_wait;

/* Set in the postmaster, and inherited by its children. */
extern Ring nvwal_ring; /* its writer is NULL if there is none */
extern RingFile nvwal_file;

extern void shmem_install_hooks(void);
extern char *shmem_allocate_buffers(void);

static inline RingState
ring_state(void)
{
	return pg_atomic_read_u32(&nvwal_shared->state);
}

static inline bool
ring_is_active(void)
{
	return ring_state() == STATE_ACTIVE;
}

/* Would a crash now leave a cluster that needs its ring? */
static inline bool
ring_is_bound(void)
{
	RingState state = ring_state();

	return state == STATE_ACTIVE || state == STATE_SWITCHING;
}

static inline bool
state_is_fault(RingState state)
{
	return state > STATE_STOPPED;
}

#endif
