/*-------------------------------------------------------------------------
 *
 * mapped.c
 *	  The writer for a ring that is the WAL buffers.
 *
 * In mode "mapped", backends insert their WAL straight into the ring.  A commit therefore copies
 * nothing and takes no lock.  It waits for earlier insertions to finish, and flushes their bytes
 * from the CPU cache if the medium needs that.  A standby inserts no WAL, so its walreceiver
 * copies to the ring, as in mode "staged".
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/writer.h"
#include "ring/flat/persist.h"

static RingOutcome
commit(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	/*
	 * This is also a full barrier, which orders our WAL insertion before the is_active() test.
	 * So either we see that the ring is being deactivated, or the final drain sees our record.
	 */
	ring->host->await(upto);
	if (!ring->host->is_active())
		return RING_DECLINED;
	ring->host->begin_persist();
	*bytes += persist_inserted_wal(ring, upto);
	return RING_PERSISTED;
}

const RingWriter mapped_writer = {
	.mode = "mapped",
	.is_buffers = true,
	.format = RING_FORMAT_FLAT,
	.open = persist_open_ring,
	.close = persist_close_ring,
	.reset = persist_reset_ring,
	.commit = commit,
	.prepare = persist_prefault,
	.has_room = persist_has_room,
	.stage = persist_stage,
	.persist = persist_staged_wal,
	.drained = persist_advance_start,
	.is_intact = persist_ring_is_intact,
};
