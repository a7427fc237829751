/*-------------------------------------------------------------------------
 *
 * kept_ring.c
 *	  Remove the ring that a restore has kept, once recovery has replayed all its WAL.
 *
 * If the ring is on the data directory's volume, a snapshot of that volume has a copy of it.
 * When the snapshot is started as a restore or a standby, the start keeps that copy, because a
 * second attempt may need it.  It can go once recovery has replayed all its WAL and will not be
 * started over, which means that recovery has ended or that this is a standby.
 *
 * Only the run that set the ring aside removes it.  A later run could be replaying different WAL,
 * which this server has since written at the same positions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "running/running.h"

/* Set by the postmaster, from which the startup process and the watchdog inherit it. */
static KeptRing kept;

void
kept_ring_remember(const KeptRing *ring)
{
	kept = *ring;
}

/*
 * Remove the kept ring if it is no longer needed.  This is called at the end of recovery, and
 * regularly by the watchdog, because a standby stays in recovery.
 */
void
kept_ring_remove_if_replayed(bool recovery_has_ended)
{
	TimeLineID timeline;
	XLogRecPtr replayed;

	if (kept.path[0] == '\0' || !(recovery_has_ended || access(STANDBY_SIGNAL_FILE, F_OK) == 0))
		return;
	replayed = GetXLogReplayRecPtr(&timeline);
	if (replayed != InvalidXLogRecPtr && unused_rings_remove_if_replayed(&kept, replayed, timeline))
		kept.path[0] = '\0';
}
