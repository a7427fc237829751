/*-------------------------------------------------------------------------
 *
 * sync_standbys.c
 *	  Find out which synchronous standbys there are, and what they have acknowledged.
 *
 * On any medium, a commit asks here whether it will wait for standbys, and for which kind.
 *
 * On medium replicated, a commit in the ring is safe only once a standby has it too.  Only a
 * physical standby counts, since only that can take over, or repair this node.  A subscriber
 * cannot.  Nor can pg_receivewal or Barman, which we recognize because they report no replay
 * position.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "port/compat.h"
#include "replication/syncrep.h"
#include "running/running.h"

/* Will this session's commit wait for a standby? */
bool
sync_standbys_are_awaited(void)
{
	return SyncRepRequested() && (((volatile WalSndCtlData *) WalSndCtl)->sync_standbys_status &
								  SYNC_STANDBY_DEFINED) != 0;
}

/* Has a physical standby that is listed as synchronous flushed the WAL before "upto"? */
static bool
some_standby_has(XLogRecPtr upto)
{
	bool found = false;

	for (int i = 0; i < max_wal_senders && !found; i++)
	{
		WalSnd *walsender = &WalSndCtl->walsnds[i];

		SpinLockAcquire(&walsender->mutex);
		found = walsender->pid != 0 && walsender->sync_standby_priority > 0 &&
				walsender->state >= WALSNDSTATE_STREAMING &&
				compat_walsender_is_physical(walsender) && walsender->apply != InvalidXLogRecPtr &&
				walsender->flush >= upto;
		SpinLockRelease(&walsender->mutex);
	}
	return found;
}

/* Are synchronous standbys connected, and all logical?  This takes no lock, so it is a hint. */
bool
sync_standbys_are_all_logical(void)
{
	bool found = false;

	for (int i = 0; i < max_wal_senders; i++)
	{
		const WalSnd *walsender = &WalSndCtl->walsnds[i];

		if (walsender->pid == 0 || walsender->sync_standby_priority == 0)
			continue;
		if (compat_walsender_is_physical(walsender))
			return false;
		found = true;
	}
	return found;
}

/* Is a physical standby that is listed as synchronous streaming? */
bool
sync_standbys_are_streaming(void)
{
	return some_standby_has(InvalidXLogRecPtr);
}

/*
 * Have enough synchronous standbys flushed the WAL before "upto", with a physical one among them?
 * A commit must ask even after SyncRepWaitForLSN(), which also returns if it is cancelled.
 */
bool
sync_standbys_have_flushed(XLogRecPtr upto)
{
	return max_wal_senders > 0 &&
		   ((volatile WalSndCtlData *) WalSndCtl)->lsn[SYNC_REP_WAIT_FLUSH] >= upto &&
		   some_standby_has(upto);
}

/*
 * With "for_flush", make this session's synchronous_commit = remote_write wait as "on" does.
 * Without it, undo that.  WAL that a standby has only written is neither in its ring nor synced
 * in its pg_wal.
 */
void
sync_standbys_require_flush(bool for_flush)
{
	if (synchronous_commit == SYNCHRONOUS_COMMIT_REMOTE_WRITE)
		assign_synchronous_commit(for_flush ? SYNCHRONOUS_COMMIT_REMOTE_FLUSH : synchronous_commit,
								  NULL);
}
