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
#include "startup/internal.h"
#include "startup/startup.h"

/* In a restore to the end of the WAL, the redo pointer of its backup.  Otherwise invalid. */
static XLogRecPtr restore_began_at;

/*
 * Mark the complete segments that this restore has replayed as ready for archiving.  Those that
 * the operator copied to pg_wal may not be in the archive, and the next restore would stop at the
 * gap.  Core would archive them only as it recycles them.  Those that came from the archive are
 * already marked as done.
 */
static void
archive_replayed_segments(XLogRecPtr end, TimeLineID timeline)
{
	List *history = readTimeLineHistory(timeline);

	for (XLogSegNo segment = restore_began_at / wal_segment_size; segment < end / wal_segment_size;
		 segment++)
	{
		char name[MAXFNAMELEN];
		char path[MAXPGPATH];

		XLogFileName(name, tliOfPointInHistory((segment + 1) * wal_segment_size - 1, history),
					 segment, wal_segment_size);
		snprintf(path, sizeof(path), XLOGDIR "/%s", name);
		if (path_exists(path) && !XLogArchiveIsReadyOrDone(name))
			XLogArchiveNotify(name);
	}
	sync_directory(XLOGDIR "/archive_status");
}

static void
after_replay(void)
{
	TimeLineID timeline;
	const XLogRecPtr end = GetXLogReplayRecPtr(&timeline);

	if (!ArchiveRecoveryRequested)
		return;
	discard_history_check_end(end, timeline);
	if (restore_began_at != InvalidXLogRecPtr && XLogArchivingActive())
		archive_replayed_segments(end, timeline);
}

/* Install the callback, before the startup process is forked.  See restore_began_at. */
void
replay_end_prepare(XLogRecPtr restore_redo)
{
	restore_began_at = restore_redo;
	RmgrTable[RM_XLOG_ID].rm_cleanup = after_replay;
}
