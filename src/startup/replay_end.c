/*-------------------------------------------------------------------------
 *
 * replay_end.c
 *	  Check and finish a restore, as soon as it has replayed its last record.
 *
 * Core calls each resource manager's rm_cleanup at that point, before it writes any WAL or
 * accepts any write.  The XLOG resource manager has none, so we install ours there.  That works
 * with or without the hook.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogarchive.h"
#include "access/xlogrecovery.h"
#include "port/fileops.h"
#include "replication/slot.h"
#include "storage/ipc.h"
#include "startup/internal.h"
#include "startup/startup.h"

static XLogRecPtr replay_began_at;
static bool restores_to_end; /* is this a restore with no recovery target? */

/* Called as the startup process exits.  From now on, only the replication slots keep WAL. */
static void
stop_keeping_wal(int code, Datum arg)
{
	if (max_replication_slots > 0)
		ReplicationSlotsComputeRequiredLSN();
	else
		XLogSetReplicationSlotMinimumLSN(InvalidXLogRecPtr);
}

/* The oldest of this position and those that the replication slots need. */
static XLogRecPtr
oldest_with_slots(XLogRecPtr lsn)
{
	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (slot->in_use && slot->data.restart_lsn != InvalidXLogRecPtr)
			lsn = Min(lsn, slot->data.restart_lsn);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return lsn;
}

/*
 * Keep the WAL from "from" onwards until the startup process exits, as a replication slot would.
 * The checkpoint that ends a restore would otherwise remove old segments, even those that are
 * ready to be archived.  Keep nothing before "from": an older segment that the operator has copied
 * to pg_wal would be archived a second time.
 */
static void
keep_wal_for_archiver(XLogRecPtr from, XLogRecPtr end)
{
	XLogSetReplicationSlotMinimumLSN(oldest_with_slots(from));
	before_shmem_exit(stop_keeping_wal, 0);

	if (max_slot_wal_keep_size_mb >= 0 &&
		end - from > (uint64) Max(max_slot_wal_keep_size_mb, wal_keep_size_mb) * 1024 * 1024)
		ereport(WARNING, errmsg("some WAL of this restore may never be archived"),
				errdetail(
					"More of it is waiting than \"max_slot_wal_keep_size\" lets the server keep."),
				errhint("Take a new base backup."));
}

/* In a restore to the end of the WAL, have a file archived unless it came from the archive. */
static void
mark_as_ready(const char *name)
{
	if (restores_to_end && path_exists(psprintf(XLOGDIR "/%s", name)) &&
		!XLogArchiveIsReadyOrDone(name))
		XLogArchiveNotify(name);
}

/*
 * See to it that the WAL which this restore has replayed reaches the archive, or the next restore
 * would stop at the gap.  The segments that a ring has completed are marked as ready already.
 * History files, and segments that the operator copied to pg_wal, are not.  We mark those only in
 * a restore to the end of the WAL.
 */
static void
archive_replayed_wal(XLogRecPtr end, TimeLineID timeline)
{
	List *history = readTimeLineHistory(timeline);
	XLogRecPtr first_waiting = InvalidXLogRecPtr;
	char name[MAXFNAMELEN];
	ListCell *cell;

	foreach(cell, history)
	{
		const TimeLineHistoryEntry *entry = lfirst(cell);

		/* The backup's own history files were archived by its source. */
		TLHistoryFileName(name, entry->tli);
		if (entry->begin > replay_began_at)
			mark_as_ready(name);
	}
	for (XLogSegNo segment = replay_began_at / wal_segment_size; segment < end / wal_segment_size;
		 segment++)
	{
		XLogFileName(name, tliOfPointInHistory((segment + 1) * wal_segment_size - 1, history),
					 segment, wal_segment_size);
		mark_as_ready(name);
		if (first_waiting == InvalidXLogRecPtr && XLogArchiveIsReady(name))
			first_waiting = segment * wal_segment_size;
	}
	sync_directory(XLOGDIR "/archive_status");
	if (first_waiting != InvalidXLogRecPtr)
		keep_wal_for_archiver(first_waiting, end);
}

/* Our rm_cleanup callback.  It does nothing after crash recovery. */
static void
after_replay(void)
{
	TimeLineID timeline;
	const XLogRecPtr end = GetXLogReplayRecPtr(&timeline);

	if (!ArchiveRecoveryRequested)
		return;
	discard_history_check_end(end, timeline);

	/*
	 * Skip a promoted standby.  Its first checkpoint comes after recovery has ended, and so keeps
	 * the segments that are ready to be archived.
	 */
	if (XLogArchivingActive() && (restores_to_end || !PromoteIsTriggered()))
		archive_replayed_wal(end, timeline);
}

/* Install the callback, before the startup process is forked. */
void
replay_end_prepare(XLogRecPtr redo, bool is_restore_to_end)
{
	replay_began_at = redo;
	restores_to_end = is_restore_to_end;
	RmgrTable[RM_XLOG_ID].rm_cleanup = after_replay;
}
