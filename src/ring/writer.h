/*-------------------------------------------------------------------------
 *
 * writer.h
 *	  The interface between the server and a way of writing a ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_WRITER_H
#define NVWAL_WRITER_H

#include "access/xlogdefs.h"
#include "port/atomics.h"
#include "ring/flat/cache_flush.h"
#include "ring/header.h"

/* What is known to be durable.  Lives in shared memory, not in the ring. */
typedef struct RingPositions
{
	pg_atomic_uint64 persisted; /* WAL before it is in the ring or pg_wal */
	char padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint64 drained; /* WAL before it is in pg_wal, and the ring knows */
} RingPositions;

/* How the ring's device is doing.  Lives in shared memory too. */
typedef struct RingHealth
{
	/* By the host's clock, from when the writes in flight count as stalled; 0 if there are none. */
	pg_atomic_uint64 stalled_from;
	pg_atomic_uint32 error; /* the errno of the first failure, until the file is replaced */
} RingHealth;

/* What a device's durable writes take, in nanoseconds; 0 until that is known. */
typedef struct DeviceSpeed
{
	double small;	  /* the quickest small ones of late */
	double bulk;	  /* a byte, in the median of the large ones */
	int bulk_samples; /* counted only until "bulk" can be trusted */
} DeviceSpeed;

/* How long a write may take, in nanoseconds. */
#define RING_PATIENCE UINT64CONST(1000000000)

/* How many writes to a ring's device can be in flight. */
#define RING_MAX_WRITES 16

/*
 * A second write in flight saves a commit up to half its wait.  Each further one saves less, and
 * repeats the WAL of all the others, which soon uses up a cloud volume's writes or bytes a second.
 */
#define RING_DEFAULT_WRITES 2

/* What a writer needs from the server, of which it knows nothing else. */
typedef struct RingHost
{
	/*
	 * Wait until the WAL before "upto" is in the buffers, and return how far
	 * it is, which may be further.  A full barrier.
	 */
	XLogRecPtr (*await)(XLogRecPtr upto);

	/* Copy WAL that is inserted, or return false if it cannot be had. */
	bool (*read)(char *buf, XLogRecPtr lsn, size_t count);

	/* May commits be acknowledged from the ring?  Changes only under the lock. */
	bool (*is_active)(void);

	/* Take the lock.  Unless "insist", return false once its holder lets go. */
	bool (*lock)(bool insist);
	void (*unlock)(void);

	/* From here on the commit waits for the medium. */
	void (*begin_persist)(void);

	/*
	 * Each write in flight has a gate, which its process closes, and others wait at.
	 * A wait ends after a fraction of RING_PATIENCE even if the gate stays closed.
	 */
	void (*close_gate)(int gate);
	void (*open_gate)(int gate);
	void (*wait_at_gate)(int gate);

	/* The operator's limit on writes in flight, or 0 for the default. */
	int (*max_writes)(void);

	/* How pg_wal's device has been doing. */
	DeviceSpeed (*drain_speed)(void);

	/* A steady clock in nanoseconds, and a way to let other processes have the CPU. */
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

typedef enum RingOutcome
{
	RING_PERSISTED,
	RING_FULL,
	RING_STALLED,
	RING_DECLINED, /* not active, failed, or this much WAL is better synced in pg_wal */
} RingOutcome;

/*
 * A way of writing a ring.  From "renew" on, it runs in critical sections.
 *
 * Only "renew", "record_start" and "is_intact", which run one at a time and take no lock,
 * and "commit" and "persist" may wait for a device.  None does so with the lock held.
 */
typedef struct RingWriter
{
	const char *mode; /* its name in nvwal.mode */
	bool is_buffers;  /* ring->data must serve as the WAL buffers */
	uint32 format;
	Size shared_size; /* of the shared memory that it needs, if any */

	/* Make an empty ring of a new file.  Returns false with errno set on failure. */
	bool (*open)(Ring *ring, int fd, const char *path, const RingHeader *header);
	void (*close)(Ring *ring);

	/*
	 * For a writer that keeps no file open, and so can change files while the server runs: turn
	 * to the one that "open" made last, in whatever process.  The ring is not active, and no
	 * "renew", "record_start" or "is_intact" is running.  Writes to the old file may be in flight.
	 */
	void (*adopt)(const Ring *ring);

	/*
	 * For a file that a drain does not keep up to date: make it an empty ring that begins at
	 * "lsn".  No marker names it, and no write is in flight.  Returns false with errno set.
	 */
	bool (*renew)(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn);

	/* For the same: have it say that pg_wal is synced up to "lsn".  Fails likewise. */
	bool (*record_start)(const Ring *ring, XLogRecPtr lsn);

	/*
	 * Begin anew at "lsn", after "renew".  No marker names the ring, pg_wal is synced that far,
	 * and nobody drains.  A commit of the last activation, which is drained, may be on its way.
	 */
	void (*reset)(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn);

	/* Make the buffers' WAL before "upto" durable, and add the bytes that it took. */
	RingOutcome (*commit)(const Ring *ring, XLogRecPtr upto, uint64 *bytes);

	/* Optional: get ready for the next commit, once nobody waits for this one. */
	void (*prepare)(const Ring *ring, XLogRecPtr upto);

	/*
	 * For WAL that is in no buffers, as on a standby: ask for room, stage each
	 * piece in order, and persist, which returns the bytes.  That is called with
	 * the lock, may let go of it meanwhile, and has worked if Persist has risen.
	 */
	bool (*has_room)(const Ring *ring, XLogRecPtr upto);
	void (*stage)(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count);
	uint64 (*persist)(const Ring *ring, XLogRecPtr upto);

	/* pg_wal is synced up to "upto". */
	void (*drained)(const Ring *ring, XLogRecPtr upto);

	/*
	 * Optional: the end that a start would find in the file at least, if that can be less than
	 * Persist.  Only while the ring is active, and without the lock.
	 */
	XLogRecPtr (*written)(const Ring *ring);

	/* Optional: how much of the ring cannot be reused yet, if that is more than its WAL. */
	uint64 (*used)(const Ring *ring);

	/*
	 * Could a start find the ring's WAL?  "made" is the header that it was created with.
	 * Sets errno if that cannot be read.
	 */
	bool (*is_intact)(const Ring *ring, const RingHeader *made);
} RingWriter;

/* The WAL before this position needs nothing more to be durable. */
static inline XLogRecPtr
ring_durable_upto(const Ring *ring)
{
	XLogRecPtr persisted = pg_atomic_read_u64(&ring->positions->persisted);
	XLogRecPtr drained = pg_atomic_read_u64(&ring->positions->drained);

	return Max(persisted, drained);
}

/* Has a write been in flight for too long, since there were last none in flight? */
static inline bool
ring_is_stalled(const Ring *ring)
{
	uint64 from = pg_atomic_read_u64(&ring->health->stalled_from);

	return from != 0 && ring->host->now() >= from;
}

/* The errno with which the ring's device has failed, or 0. */
static inline int
ring_error(const Ring *ring)
{
	return (int) pg_atomic_read_u32(&ring->health->error);
}

/* After a failure, nothing is known of what the device holds, so it is never tried again. */
static inline void
ring_note_error(const Ring *ring, int error)
{
	uint32 none = 0;

	(void) pg_atomic_compare_exchange_u32(&ring->health->error, &none, error);
}

#endif
