/*-------------------------------------------------------------------------
 *
 * staged.c
 *	  The writer for a flat ring that commits copy their WAL to.
 *
 * In mode "staged", a commit copies its WAL from the WAL buffers to the ring, and persists it
 * there.  It holds the copy lock (RingHost.lock) for that.  Without the lock, a process that was
 * descheduled during its copy could overwrite newer WAL after the ring had wrapped around.
 *
 * The lock's holder persists all finished insertions, not just its own.  Those who wait for the
 * lock often find their work done, which gives group commit as in XLogFlush().
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ring/flat/persist.h"
#include "ring/writer.h"

/*
 * Copy the WAL before "upto" that is not durable yet to the ring, and persist it.  The caller
 * holds the lock.
 */
static RingOutcome
copy_and_persist(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	PGAlignedXLogBlock page;

	if (!ring->host->is_active())
		return RING_DECLINED;
	if (!persist_has_room(ring, upto))
		return RING_FULL;
	for (XLogRecPtr lsn = ring_durable_upto(ring); lsn < upto;)
	{
		size_t count = Min(upto - lsn, XLOG_BLCKSZ - lsn % XLOG_BLCKSZ);

		if (!ring->host->read(page.data, lsn, count))
			return RING_DECLINED;
		persist_stage(ring, lsn, page.data, count);
		lsn += count;
	}
	ring->host->begin_persist();
	*bytes += persist_staged_wal(ring, upto);
	return RING_PERSISTED;
}

/*
 * Make the WAL before "upto" durable in the ring.  lock(false) acts as LWLockAcquireOrWait(), so
 * after each wait we check whether the holder has done that for us.
 */
static RingOutcome
commit(const Ring *ring, XLogRecPtr upto, uint64 *bytes)
{
	const RingHost *host = ring->host;
	XLogRecPtr finished;
	RingOutcome outcome;

	do
	{
		if (pg_atomic_read_u64(&ring->positions->persisted) >= upto)
			return RING_PERSISTED;

		/* Wait before taking the lock, since an inserter may be waiting for a slow WAL write. */
		finished = host->await(upto);
	} while (!host->lock(false));

	outcome = copy_and_persist(ring, finished, bytes);
	host->unlock();
	return outcome;
}

const RingWriter staged_writer = {
	.mode = "staged",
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
