/*-------------------------------------------------------------------------
 *
 * live.h
 *	  This run's ring: its state, its file and its device.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_LIVE_H
#define NVWAL_LIVE_H

#include "catalog/pg_control.h"
#include "ring/ringfile.h"
#include "ring/writer.h"
#include "storage/lwlock.h"

/* The state of the server's ring.  Commits use it only in STATE_ACTIVE. */
typedef enum RingState
{
	STATE_NO_RING,
	STATE_WAITING, /* for recovery's end, a stream, the device, or a setting */
	STATE_ACTIVE,
	STATE_SWITCHING, /* being activated or deactivated; the marker may exist */
	STATE_STOPPED,
	STATE_RING_DELETED, /* this and the rest are faults; only a new ring clears them */
	STATE_MARKER_DELETED,
	STATE_RING_DAMAGED,
	STATE_DEVICE_FAILED,
} RingState;

/* For nvwal_status.inactive_reason. */
#define DEVICE_IS_STALLED "the ring's device is stalled"

/* What all processes know about the server's ring.  Lives in shared memory. */
typedef struct LiveRing
{
	RingPositions positions;
	char padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint32 state; /* a RingState; changed under the state and copy locks */
	TimeLineID timeline;

	char more_padding[PG_CACHE_LINE_SIZE];
	RingHealth health;
	DeviceSpeed drain_speed; /* written under WALWriteLock; only a hint, so read without */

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
} LiveRing;

/* nvwal's wait events, as pgstat_report_wait_start() takes them. */
typedef struct WaitEvents
{
	uint32 persist;
	uint32 write;
	uint32 marker;
	uint32 drain;
} WaitEvents;

extern LiveRing *nvwal_shared;	   /* NULL unless preloaded */
extern LWLock *nvwal_state_lock;   /* serializes changes of state; taken first */
extern LWLock *nvwal_copy_lock;	   /* serializes staging into the ring */
extern LWLock *nvwal_drained_lock; /* keeps drain_catch_up() and a reset apart */
extern WaitEvents nvwal_wait;

/* Set in the postmaster, and inherited by its children. */
extern Ring nvwal_ring;		 /* its writer is NULL if there can be none until a restart */
extern RingFile *nvwal_file; /* in nvwal_shared */

extern void live_share(void);
extern char *live_mapped_buffers(void);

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

/* Is the ring written with system calls?  If not, it is mapped into memory. */
static inline bool
ring_is_on_disk(void)
{
	return nvwal_ring.base == NULL;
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

/* new_ring.c */
extern bool newring_was_stalled;

extern bool newring_device_answers(void);
extern bool newring_directory_is_readable(void);
extern char *newring_directory(void);
extern void newring_create(const char *directory, const ControlFileData *control);

/* next_ring.c */
typedef enum NextRing
{
	NEXT_RING_NONE,
	NEXT_RING_BEING_MADE,
	NEXT_RING_STALLED, /* being made, but overdue */
	NEXT_RING_READY,
} NextRing;

extern void nextring_share(void);
extern bool nextring_settings_have_changed(void);
extern void nextring_note_settings(void);
extern void nextring_remove_old(void);
extern void nextring_begin(void);
extern NextRing nextring_poll(void);
extern void nextring_cancel(void);
extern bool nextring_adopt(void);

/* health.c */
/*
 * The next three return STATE_ACTIVE on success, or else the fault that they found.  They return
 * STATE_WAITING if the device did not answer in time, or the ring no longer has this nonce.
 */
extern RingState health_check(uint64 nonce);
extern RingState health_renew(uint64 nonce, TimeLineID timeline, XLogRecPtr lsn);
extern RingState health_record_start(uint64 nonce, XLogRecPtr lsn);

extern void health_share(void);
extern void health_forget_killed_errand(void);
extern bool health_block_errands(void);
extern void health_allow_errands(void);
extern RingState health_write_fault(void);
extern bool health_is_stalled(void);
extern void health_report_fault(RingState fault);

#endif
