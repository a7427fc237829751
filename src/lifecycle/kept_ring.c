/*-------------------------------------------------------------------------
 *
 * kept_ring.c
 *	  Remove the ring that a restore has kept, once recovery has replayed all its WAL.
 *
 * A snapshot of a volume holds a copy of the ring, if that is beside the data directory.  When
 * the snapshot is started as a restore or a standby, the copy is kept, because a second attempt
 * may need it.  It is of no more use when recovery has replayed all its WAL, and will not be
 * begun again: either recovery has ended, or this is a standby.
 *
 * Only the run that has set the ring aside removes it.  A later one could be replaying WAL that
 * this server has since written at the same positions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "lifecycle/lifecycle.h"

/* Set by the postmaster, from which the startup process and the watchdog inherit it. */
static KeptRing kept;

void
kept_ring_remember(const KeptRing *ring)
{
	kept = *ring;
}

/* Called as recovery ends, and by the watchdog, since on a standby it never does. */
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
