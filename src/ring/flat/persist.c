/*-------------------------------------------------------------------------
 *
 * persist.c
 *	  Write a flat ring (format 1) in a crash-safe order.
 *
 * A flat ring is a file that every process has mapped into memory.  WAL position p is stored at
 * offset p modulo the ring's size.  Two 8-byte words in the file, "start" and "end", say which
 * part of it is valid.  This file has what both writers, mapped.c and staged.c, do to the ring.
 *
 * INVARIANT: every byte in [start, end) is durable in the ring, and every byte below start is
 * fsynced in pg_wal.  The ring is empty when start >= end.
 *
 * A store can become durable at any moment after it is made, and in any order.  It is certain to
 * be durable only after a flush and a fence.  So each word is stored only when its new value is
 * already true:
 *
 *   to persist:  flush the data, fence; advance end, flush, fence; advance "persisted"
 *   to drain:    fsync pg_wal; advance start, flush, fence; advance "drained"
 *
 * A word's new value is visible to other processes before it is durable.  They therefore rely on
 * "persisted" and "drained" in RingPositions, and never on the words.  In particular, space in
 * the ring is overwritten only once "drained" has passed its old contents.
 *
 * Persisting and persist_advance_start() need no lock.  Callers serialize persist_stage().  The
 * only thing that can run concurrently with persist_reset_ring() is a commit whose WAL is drained
 * already, and that cannot advance end past start.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>

#include "port/compat.h"
#include "ring/fill.h"
#include "ring/flat/layout.h"
#include "ring/flat/persist.h"
#include "ring/header.h"

/* How much Linux maps for one read fault, by default. */
#define FAULT_AROUND_BYTES ((uint64) 64 * 1024)

StaticAssertDecl(sizeof(pg_atomic_uint64) == 8, "64-bit atomics must be native");

static pg_atomic_uint64 *
word_at(const Ring *ring, size_t offset)
{
	return (pg_atomic_uint64 *) (ring->base + offset);
}

/* Fill a new file and map it.  Returns false with errno set on failure. */
bool
persist_open_ring(Ring *ring, int fd, const char *path, const RingHeader *header)
{
	ring->size = header->size;
	ring->length = RING_DATA_OFFSET + ring->size;
	if (!fill_ring_file(fd, header, sizeof(*header), (off_t) ring->length) ||
		(ring->base = cache_flush_map(ring->store, fd, ring->length)) == NULL)
		return false;
	ring->data = ring->base + RING_DATA_OFFSET;

#ifdef MADV_POPULATE_READ
	/* Core is about to zero its WAL buffers, which would otherwise take a fault for each page. */
	if (ring->writer->is_buffers)
		(void) madvise(ring->base, ring->length, MADV_POPULATE_READ);
#endif
	return true;
}

void
persist_close_ring(Ring *ring)
{
	munmap(ring->base, ring->length);
	ring->base = ring->data = NULL;
}

/* Flush and fence the word at this file offset, so it is durable before any later store. */
static void
persist_word(const Ring *ring, size_t offset)
{
	cache_flush_range(ring->store, ring->base + offset, sizeof(uint64));
	cache_flush_fence(ring->store);
}

/*
 * Restart the ring at "lsn", which may be lower than before.  The ring is empty, no marker names
 * it, and pg_wal is synced up to "lsn".
 *
 * Each step is durable before the next begins, so a crash at any point leaves an empty ring.
 */
void
persist_reset_ring(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn)
{
	const size_t timeline_offset = offsetof(RingHeader, timeline);
	RingHeader header;
	uint64 word;

	/* Zero end first, so that the ring stays empty wherever start moves. */
	pg_atomic_write_u64(word_at(ring, RING_END_OFFSET), InvalidXLogRecPtr);
	persist_word(ring, RING_END_OFFSET);

	memcpy(&header, ring->base, sizeof(header));

	/*
	 * In case end is damaged, recovery also looks for records past it (see walscan_extend()).  It
	 * must not find another timeline's there.  If the ring is the WAL buffers, it must not be
	 * cleared, because they are in use.  The fence for the header below makes these zeros durable
	 * before start and end are set.
	 */
	if (!ring->writer->is_buffers && header.timeline != 0 && header.timeline != timeline)
	{
		memset(ring->data, 0, ring->size);
		cache_flush_range(ring->store, ring->data, ring->size);
	}

	/* The timeline and the CRC share one word, so a crash cannot tear the header. */
	header.timeline = timeline;
	header.crc = header_compute_crc(&header);
	memcpy(&word, (char *) &header + timeline_offset, sizeof(word));
	pg_atomic_write_u64(word_at(ring, timeline_offset), word);
	persist_word(ring, timeline_offset);

	pg_atomic_write_u64(word_at(ring, RING_START_OFFSET), lsn);
	persist_word(ring, RING_START_OFFSET);

	/* A ring that a marker names never has a zero end, so recovery takes zero for damage. */
	pg_atomic_write_u64(word_at(ring, RING_END_OFFSET), lsn);
	persist_word(ring, RING_END_OFFSET);

	pg_atomic_write_u64(&ring->positions->persisted, lsn);
	pg_atomic_write_u64(&ring->positions->drained, lsn);
}

/* Can WAL before "upto" be staged without overwriting what is undrained? */
bool
persist_has_room(const Ring *ring, XLogRecPtr upto)
{
	return upto <= pg_atomic_read_u64(&ring->positions->drained) + ring->size;
}

/* Copy WAL from elsewhere into the ring, which must have room for it. */
void
persist_stage(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count)
{
	char *data = ring->data;
	size_t offset = lsn % ring->size;
	size_t head = Min(count, ring->size - offset);

	cache_flush_copy(ring->store, data + offset, src, head);
	if (count > head)
		cache_flush_copy(ring->store, data, src + head, count - head);

	/* Prefetch the next commit's cache lines, which were last used a whole ring ago. */
	for (size_t ahead = 64; ahead <= 256; ahead += 64)
		__builtin_prefetch(data + (offset + count + ahead) % ring->size, 1);
}

/* Flush a range of WAL, which may wrap around the end of the ring.  The caller fences. */
static void
flush_data(const Ring *ring, XLogRecPtr lsn, size_t count)
{
	char *data = ring->data;
	size_t offset = lsn % ring->size;
	size_t head = Min(count, ring->size - offset);

	Assert(count <= ring->size);
	cache_flush_range(ring->store, data + offset, head);
	if (count > head)
		cache_flush_range(ring->store, data, count - head);
}

/*
 * Make the WAL before "upto" durable, and return the number of bytes that were not yet.
 *
 * All WAL from ring_durable_upto() on must be in the ring already.  If "staged", this process put
 * it there with persist_stage().  Otherwise any process may have, with ordinary stores.
 *
 * A caller that is descheduled here may flush space that has been reused since.  That is
 * harmless, because its own WAL must then have been drained.
 */
static uint64
persist_upto(const Ring *ring, XLogRecPtr upto, bool staged)
{
	XLogRecPtr from = ring_durable_upto(ring);
	uint64 count = upto > from ? upto - from : 0;

	if (count > 0)
	{
		/* The data must be durable before any value of end covers it. */
		if (!staged || !cache_flush_copy_is_flushed(ring->store))
			flush_data(ring, from, count);
		cache_flush_fence(ring->store);

		/*
		 * End must be durable before "persisted" advances.  Flush it even if another process has
		 * advanced it already, since that process may not have flushed it yet.
		 */
		pg_atomic_monotonic_advance_u64(word_at(ring, RING_END_OFFSET), upto);
		persist_word(ring, RING_END_OFFSET);
	}
	pg_atomic_monotonic_advance_u64(&ring->positions->persisted, upto);
	return count;
}

/* Persist WAL that backends have inserted straight into the ring. */
uint64
persist_inserted_wal(const Ring *ring, XLogRecPtr upto)
{
	return persist_upto(ring, upto, false);
}

/* Persist WAL that this process has copied in with persist_stage(). */
uint64
persist_staged_wal(const Ring *ring, XLogRecPtr upto)
{
	return persist_upto(ring, upto, true);
}

/*
 * Fault in the part of the ring that follows "upto", so that later commits need not.
 *
 * Each process takes a page fault when it first touches a page of the ring.  Without huge pages,
 * a write fault maps one page, but a read fault maps FAULT_AROUND_BYTES at once.
 */
void
persist_prefault(const Ring *ring, XLogRecPtr upto)
{
	static uint64 last_window;
	uint64 window = (RING_DATA_OFFSET + (upto + FAULT_AROUND_BYTES) % ring->size) /
					FAULT_AROUND_BYTES;

	if (window != last_window)
		(void) ((volatile char *) ring->base)[window * FAULT_AROUND_BYTES];
	last_window = window;
}

/*
 * pg_wal is synced up to "upto", so release the ring's copy for reuse.  Start must be durable
 * before "drained" advances, or a crash could leave overwritten bytes inside [start, end).
 */
void
persist_advance_start(const Ring *ring, XLogRecPtr upto)
{
	pg_atomic_monotonic_advance_u64(word_at(ring, RING_START_OFFSET), upto);
	persist_word(ring, RING_START_OFFSET);
	pg_atomic_monotonic_advance_u64(&ring->positions->drained, upto);
}

/*
 * Check that no other program has overwritten the header, start or end.  The caller must ignore the
 * result if persist_reset_ring() has run meanwhile.
 *
 * The two words keep moving, so we can only check that they are plausible.  Each advances before
 * its position in shared memory does, so the positions that we read first are lower bounds.  One
 * drain covers at most a segment, so "drained", read again afterwards, gives upper bounds.
 */
bool
persist_ring_is_intact(const Ring *ring, const RingHeader *made)
{
	XLogRecPtr persisted = pg_atomic_read_u64(&ring->positions->persisted);
	XLogRecPtr drained = pg_atomic_read_u64(&ring->positions->drained);
	RingHeader expected = *made;
	XLogRecPtr start;
	XLogRecPtr end;
	XLogRecPtr limit;

	expected.timeline = ((const RingHeader *) ring->base)->timeline;
	expected.crc = header_compute_crc(&expected);
	if (memcmp(ring->base, &expected, sizeof(expected)) != 0)
		return false;
	if (!ring->host->is_active())
		return true;

	/* The two barriers keep the reads of the words between the reads of their bounds. */
	pg_read_barrier();
	start = pg_atomic_read_u64(word_at(ring, RING_START_OFFSET));
	end = pg_atomic_read_u64(word_at(ring, RING_END_OFFSET));
	pg_read_barrier();
	limit = pg_atomic_read_u64(&ring->positions->drained);
	return end != InvalidXLogRecPtr && start >= drained && Max(start, end) >= persisted &&
		   start <= limit + made->segment_size && end <= limit + ring->size;
}
