/*-------------------------------------------------------------------------
 *
 * writer.h
 *	  The interface between the server and a way of writing a ring.
 *
 * A writer is the code that makes WAL durable in one format of ring.  There are three:
 * flat/mapped.c, flat/staged.c and block/write.c.  The server calls a writer through a RingWriter,
 * and the writer calls back through a RingHost.  Beyond that, a writer needs little more of the
 * server than error reporting, so the unit tests can run it in a program of its own.
 *
 * "The lock" in this file is the one behind RingHost's lock() and unlock().
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_WRITER_H
#define NVWAL_WRITER_H

#include "access/xlogdefs.h"
#include "port/atomics.h"
#include "ring/flat/cache_flush.h"
#include "ring/header.h"

/* How far the WAL is known to be durable.  Lives in shared memory, not in the ring. */
typedef struct RingPositions
{
	pg_atomic_uint64 persisted; /* WAL up to here is durable in the ring or pg_wal */
	char padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint64 drained; /* pg_wal is synced up to here, so the ring can reuse that space */
} RingPositions;

/* Whether the ring's device has stalled or failed.  Lives in shared memory. */
typedef struct RingHealth
{
	/*
	 * The time, by RingHost's now(), at which the writes in flight count as stalled.  0 if no
	 * write is in flight.
	 */
	pg_atomic_uint64 stall_deadline;
	pg_atomic_uint32 error; /* the errno of the first failure, until the file is replaced */
} RingHealth;

/* How long a device's durable writes take, in nanoseconds; 0 until measured. */
typedef struct DeviceSpeed
{
	double small;	  /* per small write: the recent minimum */
	double bulk;	  /* per byte of a large write: a running median */
	int bulk_samples; /* counted only until "bulk" can be trusted */
} DeviceSpeed;

/*
 * A write that has not returned after this many nanoseconds is stalled.  The warning in health.c
 * and the manual give this time in words.
 */
#define RING_STALL_TIMEOUT_NS UINT64CONST(1000000000)

/* How many writes to a ring's device can be in flight. */
#define RING_MAX_WRITES 16

/*
 * The default limit on writes in flight.  A second write saves a commit up to half its wait.
 * Each further one saves less, and repeats the WAL of all the others, which soon exhausts a
 * cloud volume's IOPS or throughput.
 */
#define RING_DEFAULT_WRITES 2

/* The services that the server provides to a writer. */
typedef struct RingHost
{
	/*
	 * Wait for all WAL insertions before "upto" to finish.  Returns the position up to which
	 * insertions have finished, which may be past "upto".  Acts as a full memory barrier.
	 */
	XLogRecPtr (*await)(XLogRecPtr upto);

	/* Copy WAL whose insertion has finished into "buf".  Returns false if it cannot be read. */
	bool (*read)(char *buf, XLogRecPtr lsn, size_t count);

	/* May commits be acknowledged from the ring?  Changes only under the lock. */
	bool (*is_active)(void);

	/*
	 * Acquire the lock, and return true.  If "insist" is false, behave like
	 * LWLockAcquireOrWait(): if the lock is busy, wait for its release, and return false without
	 * it.
	 */
	bool (*lock)(bool insist);
	void (*unlock)(void);

	/* Report the wait event for a write to the ring. */
	void (*begin_persist)(void);

	/*
	 * A gate is how processes wait for another's write; there is one for each write slot.  The
	 * writing process closes it beforehand and opens it afterwards, which wakes the waiters.
	 * wait_at_gate() times out after a fraction of RING_STALL_TIMEOUT_NS, so its caller must
	 * check again.  close_gate() waits if the gate's previous user has not opened it yet.
	 */
	void (*close_gate)(int gate);
	void (*open_gate)(int gate);
	void (*wait_at_gate)(int gate);

	/* The operator's limit on writes in flight, or 0 for the default. */
	int (*max_writes)(void);

	/* The measured speed of pg_wal's device. */
	DeviceSpeed (*drain_speed)(void);

	/* A monotonic clock in nanoseconds, and a way to give up the CPU. */
	uint64 (*now)(void);
	void (*yield)(void);
} RingHost;

/* A ring that is open for writing. */
typedef struct Ring
{
	const struct RingWriter *writer; /* NULL if there is no ring */
	const RingHost *host;
	RingPositions *positions;
	RingHealth *health;
	void *shared; /* zeroed shared memory, as much as the writer asks for */
	Store store;

	/* If the writer maps the file */
	uint64 size; /* of the part that holds WAL */
	char *base;
	size_t length;
	char *data;
} Ring;

/* The result of a commit's attempt to use the ring.  All but the first mean "flush pg_wal". */
typedef enum RingOutcome
{
	RING_PERSISTED,
	RING_FULL,
	RING_STALLED,
	RING_DECLINED, /* not active, failed, or this much WAL is better synced in pg_wal */
} RingOutcome;

/*
 * The functions of a writer.  "renew" and those after it may be called in a critical section.
 *
 * Only five of those may wait for a disk, and none of them holds the lock meanwhile: "commit",
 * "persist", "renew", "record_start" and "is_intact".  The caller runs the last three one at a
 * time.  A flat ring is only accessed as memory, so its writer may hold the lock while it
 * persists.
 */
typedef struct RingWriter
{
	const char *mode; /* its name in nvwal.mode */
	bool is_buffers;  /* ring->data must serve as the WAL buffers */
	uint32 format;
	Size shared_size; /* of the shared memory that it needs, if any */

	/* Format a new file as an empty ring.  Returns false with errno set on failure. */
	bool (*open)(Ring *ring, int fd, const char *path, const RingHeader *header);
	void (*close)(Ring *ring);

	/*
	 * Optional: switch to the file that "open" formatted last, in whatever process.  Only a
	 * writer that keeps no file open can do that while the server runs.  The ring is not active,
	 * and no "renew", "record_start" or "is_intact" is running.  Writes to the old file may be in
	 * flight.
	 */
	void (*adopt)(const Ring *ring);

	/*
	 * Optional, for a format whose file is not updated by "drained": durably make the file an
	 * empty ring that begins at "lsn".  No marker names it, and no write is in flight.  Returns
	 * false with errno set on failure.
	 */
	bool (*renew)(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn);

	/*
	 * Optional, for the same formats: record in the file that pg_wal is synced up to "lsn".
	 * Returns false with errno set on failure.
	 */
	bool (*record_start)(const Ring *ring, XLogRecPtr lsn);

	/*
	 * Set the ring's positions to "lsn" for a new activation, after "renew".  No marker names the
	 * ring, pg_wal is synced that far, and no drain is running.  A commit from the previous
	 * activation may still be inside "commit", but its WAL is drained already.
	 */
	void (*reset)(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn);

	/* Make the WAL before "upto" durable, and add the number of bytes persisted to *bytes. */
	RingOutcome (*commit)(const Ring *ring, XLogRecPtr upto, uint64 *bytes);

	/* Optional: called after a successful "commit", to do work that speeds up the next. */
	void (*prepare)(const Ring *ring, XLogRecPtr upto);

	/*
	 * A standby's WAL is not in the WAL buffers, so it uses these in place of "commit".  It
	 * checks "has_room", copies each piece in order with "stage", and then calls "persist", which
	 * returns the number of bytes persisted.  "persist" is called with the lock held, and may
	 * release it meanwhile.  It has succeeded if positions->persisted has reached "upto".
	 */
	bool (*has_room)(const Ring *ring, XLogRecPtr upto);
	void (*stage)(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count);
	uint64 (*persist)(const Ring *ring, XLogRecPtr upto);

	/* Report that pg_wal is synced up to "upto", so the space of earlier WAL can be reused. */
	void (*drained)(const Ring *ring, XLogRecPtr upto);

	/*
	 * Optional: return a position that recovery is sure to find as the file's end, or exceed.
	 * For formats where that can be less than positions->persisted.  Call it only while the ring
	 * is active, and without the lock.
	 */
	XLogRecPtr (*written)(const Ring *ring);

	/*
	 * Optional: return the bytes that cannot be reused yet, if that can exceed the undrained WAL.
	 */
	uint64 (*used)(const Ring *ring);

	/*
	 * Check that the file's metadata is undamaged, so that recovery could find the ring's WAL.
	 * "made" is the header that the file was created with.  Sets errno if a read fails.
	 */
	bool (*is_intact)(const Ring *ring, const RingHeader *made);
} RingWriter;

extern const RingWriter mapped_writer; /* flat/mapped.c */
extern const RingWriter staged_writer; /* flat/staged.c */
extern const RingWriter block_writer;  /* block/write.c */

/* Return the position before which all WAL is durable, in the ring or in pg_wal. */
static inline XLogRecPtr
ring_durable_upto(const Ring *ring)
{
	XLogRecPtr persisted = pg_atomic_read_u64(&ring->positions->persisted);
	XLogRecPtr drained = pg_atomic_read_u64(&ring->positions->drained);

	return Max(persisted, drained);
}

/* Is the device stalled?  Once one write is overdue, this stays true until all have returned. */
static inline bool
ring_is_stalled(const Ring *ring)
{
	uint64 from = pg_atomic_read_u64(&ring->health->stall_deadline);

	return from != 0 && ring->host->now() >= from;
}

/* The errno with which the ring's device has failed, or 0. */
static inline int
ring_error(const Ring *ring)
{
	return (int) pg_atomic_read_u32(&ring->health->error);
}

/*
 * Record that the device has failed, keeping the first errno.  After a failure we cannot know
 * what the file holds, so it is never written again.
 */
static inline void
ring_note_error(const Ring *ring, int error)
{
	uint32 none = 0;

	(void) pg_atomic_compare_exchange_u32(&ring->health->error, &none, error);
}

#endif
