/*-------------------------------------------------------------------------
 *
 * persist.c
 *	  The stores that keep the invariant of a ring of format 1.
 *
 * INVARIANT: every byte in [start, end) is durable in the ring, and every byte
 * below start is fsynced in pg_wal.  The ring is empty when start >= end.
 *
 * A store can become durable at any moment after it is made, in any order, and
 * is sure to be only after a flush and a fence.  So each of the two words is
 * stored only when its new value is already true:
 *
 *   to persist:  flush the data, fence; raise end, flush, fence; raise Persist
 *   to drain:    fsync pg_wal; raise start, flush, fence; raise Drained
 *
 * and nobody relies on the words themselves, since visible is not durable, but
 * on Persist and Drained.  In particular, a place in the ring is overwritten
 * only once Drained has passed its old contents.
 *
 * Persisting and ring_drained() need no lock.  Callers serialize
 * ring_stage().  Beside ring_reset(), only a commit that is drained already can run,
 * and it cannot raise end past start.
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
#define FAULT_AROUND ((uint64) 64 * 1024)

StaticAssertDecl(sizeof(pg_atomic_uint64) == 8, "64-bit atomics must be native");

static pg_atomic_uint64 *
word_at(const Ring *ring, size_t offset)
{
	return (pg_atomic_uint64 *) (ring->base + offset);
}

bool
ring_open(Ring *ring, int fd, const char *path, const RingHeader *header)
{
	ring->size = header->size;
	ring->length = RING_DATA_OFFSET + ring->size;
	if (!ring_fill_file(fd, header, sizeof(*header), (off_t) ring->length) ||
		(ring->base = store_map(ring->store, fd, ring->length)) == NULL)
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
ring_close(Ring *ring)
{
	munmap(ring->base, ring->length);
	ring->base = ring->data = NULL;
}

/* Make one word of the first pages durable, ahead of any later store. */
static void
persist_word(const Ring *ring, size_t offset)
{
	store_flush(ring->store, ring->base + offset, sizeof(uint64));
	store_fence(ring->store);
}

/*
 * Begin anew at "lsn", which may be lower than before.  The ring is empty, no
 * marker names it, and pg_wal is synced up to "lsn".
 */
void
ring_reset(const Ring *ring, TimeLineID timeline, XLogRecPtr lsn)
{
	const size_t changing = offsetof(RingHeader, timeline);
	RingHeader header;
	uint64 word;

	/* With end at zero, the ring stays empty wherever start goes. */
	pg_atomic_write_u64(word_at(ring, RING_END_OFFSET), InvalidXLogRecPtr);
	persist_word(ring, RING_END_OFFSET);

	memcpy(&header, ring->base, sizeof(header));

	/* Recovery reads on past end, and must not find another timeline's records there. */
	if (!ring->writer->is_buffers && header.timeline != 0 && header.timeline != timeline)
	{
		memset(ring->data, 0, ring->size);
		store_flush(ring->store, ring->data, ring->size);
	}
	header.timeline = timeline;
	header.crc = ring_header_crc(&header);
	memcpy(&word, (char *) &header + changing, sizeof(word));
	pg_atomic_write_u64(word_at(ring, changing), word);
	persist_word(ring, changing);

	pg_atomic_write_u64(word_at(ring, RING_START_OFFSET), lsn);
	persist_word(ring, RING_START_OFFSET);

	/* A marker's ring never has a zero here, so a zero shows damage. */
	pg_atomic_write_u64(word_at(ring, RING_END_OFFSET), lsn);
	persist_word(ring, RING_END_OFFSET);

	pg_atomic_write_u64(&ring->positions->persisted, lsn);
	pg_atomic_write_u64(&ring->positions->drained, lsn);
}

/* Can WAL before "upto" be staged without overwriting what is undrained? */
bool
ring_has_room(const Ring *ring, XLogRecPtr upto)
{
	return upto <= pg_atomic_read_u64(&ring->positions->drained) + ring->size;
}

/* Copy WAL from elsewhere into the ring, which must have room for it. */
void
ring_stage(const Ring *ring, XLogRecPtr lsn, const char *src, size_t count)
{
	char *data = ring->data;
	size_t offset = lsn % ring->size;
	size_t head = Min(count, ring->size - offset);

	store_copy(ring->store, data + offset, src, head);
	if (count > head)
		store_copy(ring->store, data, src + head, count - head);

	/* The next commit would otherwise wait for these lines, cold since the last lap. */
	for (size_t ahead = 64; ahead <= 256; ahead += 64)
		__builtin_prefetch(data + (offset + count + ahead) % ring->size, 1);
}

static void
flush_data(const Ring *ring, XLogRecPtr lsn, size_t count)
{
	char *data = ring->data;
	size_t offset = lsn % ring->size;
	size_t head = Min(count, ring->size - offset);

	Assert(count <= ring->size);
	store_flush(ring->store, data + offset, head);
	if (count > head)
		store_flush(ring->store, data, count - head);
}

/*
 * Make the WAL before "upto" durable.  All of it from ring_durable_upto() on
 * is in the ring: put there by this process's ring_stage() if "staged", else
 * by anyone's plain stores.  Returns the number of bytes that this took.
 *
 * A caller that stalls here may flush places that have been reused since.
 * That is harmless, as its own bytes were then drained.
 */
static uint64
persist(const Ring *ring, XLogRecPtr upto, bool staged)
{
	XLogRecPtr from = ring_durable_upto(ring);
	uint64 count = upto > from ? upto - from : 0;

	if (count > 0)
	{
		/* The data must be durable before any value of end covers it. */
		if (!staged || !store_copy_flushes(ring->store))
			flush_data(ring, from, count);
		store_fence(ring->store);

		/* Flush even if another process raised it: that one may not have. */
		pg_atomic_monotonic_advance_u64(word_at(ring, RING_END_OFFSET), upto);
		persist_word(ring, RING_END_OFFSET);
	}
	pg_atomic_monotonic_advance_u64(&ring->positions->persisted, upto);
	return count;
}

uint64
ring_persist_stored(const Ring *ring, XLogRecPtr upto)
{
	return persist(ring, upto, false);
}

uint64
ring_persist_staged(const Ring *ring, XLogRecPtr upto)
{
	return persist(ring, upto, true);
}

/*
 * A process has to fault in each page of the ring that it writes.  Where there
 * are no huge pages, a read does that for a whole window of them at once.
 */
void
ring_map_ahead(const Ring *ring, XLogRecPtr upto)
{
	static uint64 last_window;
	uint64 window = (RING_DATA_OFFSET + (upto + FAULT_AROUND) % ring->size) / FAULT_AROUND;

	if (window != last_window)
		(void) ((volatile char *) ring->base)[window * FAULT_AROUND];
	last_window = window;
}

/* pg_wal is synced up to "upto": release the ring's copy for reuse. */
void
ring_drained(const Ring *ring, XLogRecPtr upto)
{
	pg_atomic_monotonic_advance_u64(word_at(ring, RING_START_OFFSET), upto);
	persist_word(ring, RING_START_OFFSET);
	pg_atomic_monotonic_advance_u64(&ring->positions->drained, upto);
}

/*
 * Has nobody else written to the header or the two words?  Not during ring_reset().
 * The words are raised before Persist and Drained, and one drain covers no more
 * than a segment, so values of those from before and after bound them.
 */
bool
ring_is_intact(const Ring *ring, const RingHeader *made)
{
	XLogRecPtr persisted = pg_atomic_read_u64(&ring->positions->persisted);
	XLogRecPtr drained = pg_atomic_read_u64(&ring->positions->drained);
	RingHeader expected = *made;
	XLogRecPtr start;
	XLogRecPtr end;
	XLogRecPtr limit;

	expected.timeline = ((const RingHeader *) ring->base)->timeline;
	expected.crc = ring_header_crc(&expected);
	if (memcmp(ring->base, &expected, sizeof(expected)) != 0)
		return false;
	if (!ring->host->is_active())
		return true;

	pg_read_barrier();
	start = pg_atomic_read_u64(word_at(ring, RING_START_OFFSET));
	end = pg_atomic_read_u64(word_at(ring, RING_END_OFFSET));
	pg_read_barrier();
	limit = pg_atomic_read_u64(&ring->positions->drained);
	return end != InvalidXLogRecPtr && start >= drained && Max(start, end) >= persisted &&
		   start <= limit + made->segment_size && end <= limit + ring->size;
}
