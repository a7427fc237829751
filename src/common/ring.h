/*-------------------------------------------------------------------------
 *
 * ring.h
 *	  The format of a ring, and the stores that keep its invariant.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RING_H
#define NVWAL_RING_H

#include "access/xlogdefs.h"
#include "common/medium.h"
#include "port/atomics.h"
#include "port/pg_crc32c.h"

#define RING_MAGIC 0x4C41574E /* "NWAL" */
#define RING_VERSION 1

/*
 * File layout, in the machine's byte order.  "start" and "end" are outside
 * the CRC, on cache lines of their own, and in another 4 kB block than the
 * header.  WAL position p is at RING_DATA_OFFSET + p % size.
 */
#define RING_START_OFFSET 4096
#define RING_END_OFFSET (4096 + 128)
#define RING_DATA_OFFSET 8192

#define RING_MIN_SIZE ((uint64) 1024 * 1024)
#define RING_MAX_SIZE ((uint64) 1024 * 1024 * 1024)

/* A data directory.  Containers share paths, and inode numbers get reused. */
typedef struct RingOwner
{
	uint64 inode;
	uint64 birth_time; /* nanoseconds; 0 if the filesystem has none */
	char path[1024];   /* canonical, padded with zeros */
} RingOwner;

typedef struct RingHeader
{
	uint32 magic;
	uint32 version;
	/* All that ever changes, in one aligned word so that it cannot tear. */
	TimeLineID timeline;
	pg_crc32c crc; /* of the header with this field zeroed */
	uint64 system_identifier;
	uint64 nonce;
	uint64 size; /* of the data area */
	uint32 page_size;
	uint32 segment_size;
	RingOwner owner;
} RingHeader;

/* What is known to be durable.  Lives in shared memory, not in the ring. */
typedef struct RingPositions
{
	pg_atomic_uint64 persisted; /* WAL before it is in the ring or pg_wal */
	char padding[PG_CACHE_LINE_SIZE];
	pg_atomic_uint64 drained; /* a value that "start" has durably reached */
} RingPositions;

/* A mapped ring. */
typedef struct Ring
{
	char *base;
	uint64 size;
	Medium medium;
	RingPositions *positions;
} Ring;

extern pg_crc32c ring_header_crc(const RingHeader *header);
extern void ring_reset(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn);
extern XLogRecPtr ring_durable_upto(const Ring *ring);
extern bool ring_has_room(const Ring *ring, XLogRecPtr upto);
extern void ring_stage(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count);
extern uint64 ring_persist(const Ring *ring, XLogRecPtr upto, bool staged);
extern void ring_drained(const Ring *ring, XLogRecPtr upto);

#endif
