/*-------------------------------------------------------------------------
 *
 * mapped.c
 *	  The writer for a ring that is the WAL buffers.
 *
 * A commit takes no lock: its bytes are in place, and only have to be flushed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/flat/mapped.h"
#include "ring/flat/persist.h"

static RingOutcome
commit(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	/* This is a full barrier too, between our insertion and the check. */
	ring->host->await(upto);
	if (!ring->host->is_active())
		return RING_DECLINED;
	ring->host->begin_persist();
	*bytes += ring_persist_stored(ring, upto);
	return RING_PERSISTED;
}

const RingWriter mapped_writer = {
	.mode = "mapped",
	.is_buffers = true,
	.format = RING_FORMAT_FLAT,
	.open = ring_open,
	.close = ring_close,
	.reset = ring_reset,
	.commit = commit,
	.prepare = ring_map_ahead,
	.has_room = ring_has_room,
	.stage = ring_stage,
	.persist = ring_persist_staged,
	.drained = ring_drained,
	.is_intact = ring_is_intact,
};
