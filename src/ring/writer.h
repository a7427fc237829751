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
#include "ring/header.h"
#include "ring/store.h"

/* What is known to be durable.  Lives in shared memory, not in the ring. */
typedef struct RingPositions
{
	pg_atomic_uint64 persisted; /* WAL before it is in the ring or pg_wal */
	char padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint64 drained; /* WAL before it is in pg_wal, and the ring knows */
} RingPositions;

/* How many writes to a ring's device can be in flight. */
#define RING_MAX_WRITES 16

/* What a writer needs from the server, of which it knows nothing else. */
typedef struct RingHost
{
	/*
	 * Wait until the WAL before "upto" is in the buffers, and return how far
	 * it is, which may be further.  A full barrier.
	 */
	XLogRecPtr (*await)(XLogRecPtr upto);

	/* Copy WAL out of the buffers, or return false if it has left them. */
	bool (*read)(char *buf, XLogRecPtr lsn, size_t count);

	/* May commits be acknowledged from the ring?  Changes only under the lock. */
	bool (*is_active)(void);

	/* Take the lock.  Unless "insist", return false once its holder lets go. */
	bool (*lock)(bool insist);
	void (*unlock)(void);

	/* From here on the commit waits for the medium. */
	void (*begin_persist)(void);

	/* Each write in flight has a gate, which its process closes, and others wait at. */
	void (*close_gate)(int gate);
	void (*open_gate)(int gate);
	void (*wait_at_gate)(int gate);

	/* The operator's limit on writes in flight, or 0 if there is none. */
	int (*max_writes)(void);

	/* A steady clock in nanoseconds, and a way to let other processes have the CPU. */
	uint64 (*now)(void);
	void (*yield)(void);

	/* The redo pointer of the latest checkpoint that has begun. */
	XLogRecPtr (*redo)(void);
} RingHost;

/* A ring that is open for writing. */
typedef struct Ring
{
	const struct RingWriter *writer; /* NULL if there is no ring */
	const RingHost *host;
	RingPositions *positions;
	void *shared; /* zeroed shared memory, as much as the writer asks for */
	uint64 size;  /* of the part of the file that holds WAL */
	Store store;

	/* If the writer maps the file */
	char *base;
	size_t length;
	char *data;
} Ring;

typedef enum RingOutcome
{
	RING_PERSISTED,
	RING_FULL,
	RING_DECLINED, /* not active, or the WAL has left the buffers */
} RingOutcome;

/* A way of writing a ring.  From "reset" on, it runs in critical sections. */
typedef struct RingWriter
{
	const char *mode; /* its name in nvwal.mode */
	bool is_buffers;  /* ring->data must serve as the WAL buffers */
	uint32 format;

	/* Optional: how much shared memory a ring of this size needs. */
	Size (*shared_size)(uint64 size);

	/* Make an empty ring of a new file.  Returns false with errno set on failure. */
	bool (*open)(Ring *ring, int fd, const char *path, const RingHeader *header);
	void (*close)(Ring *ring);

	/*
	 * Begin anew at "lsn".  No marker names the ring, pg_wal is synced that far, and nobody
	 * drains.  A commit of the last activation, which is drained, may still be on its way.
	 */
	void (*reset)(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn);

	/* Make the buffers' WAL before "upto" durable, and add the bytes that it took. */
	RingOutcome (*commit)(const Ring *ring, XLogRecPtr upto, uint64 *bytes);

	/* Optional: get ready for the next commit, once nobody waits for this one. */
	void (*prepare)(const Ring *ring, XLogRecPtr upto);

	/*
	 * For WAL that is in no buffers, as on a standby: ask for room, stage each
	 * piece in order, and persist under the lock, which returns the bytes.
	 */
	bool (*has_room)(const Ring *ring, XLogRecPtr upto);
	void (*stage)(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count);
	uint64 (*persist)(const Ring *ring, XLogRecPtr upto);

	/* pg_wal is synced up to "upto". */
	void (*drained)(const Ring *ring, XLogRecPtr upto);

	/*
	 * Optional: durably mark the ring as empty.  It is drained, and no longer active.
	 * Returns false if its device fails.
	 */
	bool (*seal)(const Ring *ring);

	/* Could a start find the ring's WAL?  "made" is the header that it was created with. */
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

#endif
