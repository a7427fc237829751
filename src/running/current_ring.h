/*-------------------------------------------------------------------------
 *
 * current_ring.h
 *	  The state of the server's ring, which the rest of this folder works on.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CURRENT_RING_H
#define NVWAL_CURRENT_RING_H

#include "catalog/pg_control.h"
#include "ring/ringfile.h"
#include "ring/writer.h"
#include "storage/lwlock.h"

/* The state of the server's ring.  Commits use it only in STATE_ACTIVE. */
typedef enum RingState
{
	STATE_NO_RING,
	STATE_WAITING, /* the ring exists, but is not active */
	STATE_ACTIVE,
	STATE_SWITCHING,	/* being activated or deactivated; the marker may exist */
	STATE_STOPPED,		/* deactivated for good, because the server is shutting down */
	STATE_RING_DELETED, /* this and the rest are faults: the ring is never used again */
	STATE_MARKER_DELETED,
	STATE_RING_DAMAGED,
	STATE_DEVICE_FAILED,
} RingState;

/* For nvwal_status.inactive_reason. */
#define DEVICE_IS_STALLED "the ring's device is stalled"

/* What all processes know about the server's ring.  Lives in shared memory. */
typedef struct CurrentRing
{
	RingPositions positions;
	char padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint32 state; /* a RingState; changed under the state and copy locks */
	TimeLineID timeline;	/* of the last activation */

	char more_padding[PG_CACHE_LINE_SIZE];
	RingHealth health;
	DeviceSpeed drain_speed; /* of pg_wal; written under WALWriteLock, read without a lock */

	/* These change only while the ring is not in use, and under the copy lock. */
	pg_atomic_uint64 nonce; /* of "file", or 0 if the server holds no file */
	RingFile file;
	char failure[128]; /* why no ring could be made, or empty */

	/*
	 * The settings at the last attempt to make a ring.  The watchdog compares them after a
	 * reload.
	 */
	char directory[MAXPGPATH]; /* empty if nvwal was switched off */
	int size_mb;
} CurrentRing;

/* nvwal's wait events, as pgstat_report_wait_start() takes them. */
typedef struct WaitEvents
{
	uint32 persist;
	uint32 write;
	uint32 marker;
	uint32 drain;
} WaitEvents;

extern CurrentRing *nvwal_shared;  /* NULL unless preloaded */
extern LWLock *nvwal_state_lock;   /* serializes changes of state; taken first */
extern LWLock *nvwal_copy_lock;	   /* serializes staging into the ring */
extern LWLock *nvwal_drained_lock; /* held to reset the positions, and by drain_catch_up() */
extern WaitEvents nvwal_wait;

/* Set in the postmaster, and inherited by its children. */
extern Ring nvwal_ring;		 /* its writer is NULL if there can be none until a restart */
extern RingFile *nvwal_file; /* in nvwal_shared */

extern char *current_ring_mapped_buffers(void);

static inline RingState
ring_state(void)
{
	return pg_atomic_read_u32(&nvwal_shared->state);
}

/* The nonce of the server's ring, or 0 if it has none.  It changes when the ring is replaced. */
static inline uint64
ring_nonce(void)
{
	return pg_atomic_read_u64(&nvwal_shared->nonce);
}

static inline bool
ring_is_active(void)
{
	return ring_state() == STATE_ACTIVE;
}

/* Is there a ring that is in use, or could be? */
static inline bool
ring_is_usable(void)
{
	return ring_state() != STATE_NO_RING && ring_state() < STATE_STOPPED;
}

/*
 * Is the ring written with system calls, as a block ring is, and not mapped into memory?  This is
 * also true if the server has no ring.
 */
static inline bool
ring_is_on_disk(void)
{
	return nvwal_ring.base == NULL;
}

/* Might the marker exist, so that a start after a crash would need the ring? */
static inline bool
ring_may_have_marker(void)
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
