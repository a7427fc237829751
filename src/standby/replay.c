/*-------------------------------------------------------------------------
 *
 * replay.c
 *	  Keep a standby's files behind its pg_wal.
 *
 * A standby replays WAL that may be only in its ring.  Whatever replay writes to a
 * file must be backed by pg_wal, or losing the ring would leave changes with no WAL.
 * Data pages are written only after minRecoveryPoint is raised, which drains first.
 * Any record that may do more than change buffers is drained before it is replayed.
 * Checkpoints are among those, so no restartpoint names one that is only in the ring.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/multixact.h"
#include "access/rmgr.h"
#include "access/xact.h"
#include "access/xlogrecovery.h"
#include "access/xlogutils.h"
#include "catalog/pg_control.h"
#include "running/running.h"
#include "standby/standby.h"

/* changes_only_buffers() for a record of the transaction resource manager. */
static bool
transaction_changes_only_buffers(XLogReaderState *record)
{
	uint8 info = XLogRecGetInfo(record);
	xl_xact_parsed_commit commit;
	xl_xact_parsed_abort abort;

	switch (info & XLOG_XACT_OPMASK)
	{
		case XLOG_XACT_COMMIT:
			/*
			 * Without hot standby, replay sets the commit status with no LSN, so nothing delays
			 * the write of that pg_xact page until the record is drained.
			 */
			ParseCommitRecord(info, (xl_xact_commit *) XLogRecGetData(record), &commit);
			return standbyState != STANDBY_DISABLED && commit.nrels == 0;
		case XLOG_XACT_ABORT:
			ParseAbortRecord(info, (xl_xact_abort *) XLogRecGetData(record), &abort);
			return abort.nrels == 0;
		case XLOG_XACT_ASSIGNMENT:
		case XLOG_XACT_INVALIDATIONS:
			return true;
		default:
			return false;
	}
}

/*
 * Does replaying this record change only buffers, and no file directly?  We list the records that
 * are known to, so that an unknown kind gets a drain.
 */
static bool
changes_only_buffers(XLogReaderState *record)
{
	uint8 info = XLogRecGetInfo(record) & ~XLR_INFO_MASK;

	switch (XLogRecGetRmid(record))
	{
		case RM_HEAP_ID:
		case RM_BTREE_ID:
		case RM_HASH_ID:
		case RM_GIN_ID:
		case RM_GIST_ID:
		case RM_SEQ_ID:
		case RM_SPGIST_ID:
		case RM_BRIN_ID:
		case RM_GENERIC_ID:
		case RM_STANDBY_ID:
		case RM_LOGICALMSG_ID:
			return true;
		case RM_HEAP2_ID:
			/*
			 * A rewrite record writes a mapping file.  A record that marks a page all-visible is
			 * safe: it sets the page's LSN, because a server with a ring logs hint bits.
			 */
			return (info & XLOG_HEAP_OPMASK) != XLOG_HEAP2_REWRITE;
		case RM_MULTIXACT_ID:
			return info == XLOG_MULTIXACT_CREATE_ID;
		case RM_XLOG_ID:
			return info == XLOG_FPI || info == XLOG_FPI_FOR_HINT || info == XLOG_NEXTOID;
		case RM_XACT_ID:
			return transaction_changes_only_buffers(record);
		default:
			return false;
	}
}

/*
 * The hook's "replaying": drain if this record is only in the ring and may change a file.  Before
 * consistency, drain for every record, since the end of a base backup can advance
 * minRecoveryPoint at any of them.
 */
void
replay_before_record(XLogReaderState *record)
{
	page_images_before_replay(record);
	if (drain_standby_is_needed(record->EndRecPtr) &&
		!(reachedConsistency && changes_only_buffers(record)))
		drain_standby(record->EndRecPtr);
}
