/*-------------------------------------------------------------------------
 *
 * repair.c
 *	  Steer WAL recovery after the loss of a ring, for a repair or a discard.
 *
 * Other servers may hold WAL that was only in the ring.  So this node must not write other WAL at
 * those positions on that timeline, and must not be used as if it still had all its WAL.  There
 * are two ways out.  In a repair, it streams until it has caught up with its upstream, and only
 * then counts as consistent.  In a discard, a node that becomes a primary ends recovery on a new
 * timeline.  A node that stays a standby only has to catch up.  If no other server can have the
 * ring's WAL, as with a volatile ring, a discard needs neither.
 *
 * NOTE_REPAIR or NOTE_DISCARD in the data directory says which is due (see recovery/discard.c).  We
 * remove the note only when the result is durable, so a crash just starts over.
 *
 * This file acts on two more notes.  NOTE_APPLIED says how far replay must get after a ring was
 * applied.  NOTE_LOST gives a position below which no new commit may be written after a discard.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "access/timeline.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "access/xlogrecovery.h"
#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "port/compat.h"
#include "port/fileops.h"
#include "port/server.h"
#include "port/shmem.h"
#include "postmaster/startup.h"
#include "recovery/control.h"
#include "recovery/recovery.h"
#include "recovery/note.h"
#include "recovery/walscan.h"
#include "replication/slot.h"
#include "replication/walreceiver.h"
#include "startup/internal.h"
#include "startup/startup.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "storage/sync.h"

/*
 * The notes, as the postmaster read them.  Its children inherit them, and the startup process
 * clears its own copies when the node has caught up.
 */
static Note repair;
static Note discard;
static Note applied;
static bool on_own_timeline; /* is begin_on_own_timeline() in effect? */

static struct
{
	slock_t mutex; /* only the walreceiver writes */
	Upstream upstream;
} * shared;

void
repair_share(void)
{
	shared = shmem_share("nvwal upstream", sizeof(*shared));
	if (shared != NULL)
		SpinLockInit(&shared->mutex);
}

/* Was the upstream server a standby when the walreceiver, which calls this, connected? */
bool
repair_upstream_is_standby(void)
{
	return shared->upstream.is_standby;
}

/*
 * Make a standby aim for its own timeline until replay has begun, in place of
 * recovery_target_timeline = latest.  Core fails if the newest timeline that it finds forks before
 * our checkpoint or minRecoveryPoint.  That failure would leave a crashed cluster, which pg_rewind
 * does not accept.
 */
static void
begin_on_own_timeline(const ControlFileData *control, TimeLineID timeline)
{
	if (recoveryTargetTimeLineGoal != RECOVERY_TARGET_TIMELINE_LATEST ||
		!path_exists(STANDBY_SIGNAL_FILE) || path_exists(BACKUP_LABEL_FILE))
		return;
	on_own_timeline = true;
	recoveryTargetTLIRequested = timeline;
	recoveryTargetTimeLineGoal = timeline > control_timeline(control) ?
									 RECOVERY_TARGET_TIMELINE_NUMERIC :
									 RECOVERY_TARGET_TIMELINE_CONTROLFILE;
}

/*
 * Make a former standby's crash recovery go on to the timeline of its discard.  Without a signal
 * file, core replays only the timeline that pg_control names.  If the standby had written no page
 * of a later one, it would lose more than the discard announced.  We change only the copy of
 * pg_control in shared memory, from which core takes its target.
 */
static void
set_crash_recovery_timeline(ControlFileData *control, const Note *note)
{
	TimeLineID known = control_timeline(control);
	Fork fork;

	if (note->timeline <= known || !control_is_standby(control) ||
		path_exists(STANDBY_SIGNAL_FILE) || path_exists(RECOVERY_SIGNAL_FILE))
		return;
	fork = discard_history_find_fork(discard_history_read(note->timeline), known);
	if (fork.lsn == InvalidXLogRecPtr || note->end_of_wal <= fork.lsn)
		return;
	control->minRecoveryPoint = note->end_of_wal;
	control->minRecoveryPointTLI = tliOfPointInHistory(note->end_of_wal - 1,
													   readTimeLineHistory(note->timeline));
}

/* Undo begin_on_own_timeline(). */
static void
restore_latest_timeline_goal(void)
{
	if (on_own_timeline)
		recoveryTargetTimeLineGoal = RECOVERY_TARGET_TIMELINE_LATEST;
	on_own_timeline = false;
}

/*
 * End single-user mode without writing WAL, and leave pg_control like that of a standby that has
 * stopped at "end".  pg_rewind runs that mode to get a cleanly stopped cluster.  The usual
 * shutdown checkpoint would be written at positions where the new primary has the lost ring's WAL,
 * and pg_rewind might not notice the difference.
 */
static void
stop_without_wal(const ControlFileData *control, XLogRecPtr end, TimeLineID timeline)
{
	ControlFileData stopped = *control;

	stopped.state = DB_SHUTDOWNED_IN_RECOVERY;
	stopped.minRecoveryPoint = end;
	stopped.minRecoveryPointTLI = timeline;
	update_controlfile(DataDir, &stopped, true);
	ereport(WARNING,
			note_exists(repair) ?
				errmsg("single-user mode ends here, because this node is under repair") :
				errmsg("single-user mode ends here, because a ring was discarded"),
			errdetail("No WAL was written.  The cluster is marked as stopped at %X/%X, as pg_rewind needs it.",
					  LSN_FORMAT_ARGS(stopped.minRecoveryPoint)),
			errhint("To follow another primary, start with standby.signal and \"primary_conninfo\", also if pg_rewind does nothing.%s",
					note_exists(repair) ?
						"" :
						"  To go on as the only primary, start the server normally."));
	proc_exit(0);
}

/*
 * Write out what single-user mode has replayed, and stop.  pg_rewind assumes that the data files
 * are complete up to the last checkpoint before the fork, and a crashed standby's are not.
 * Returns only if replay has not reached minRecoveryPoint, or pg_control is damaged.
 */
static void
stop_after_replay(XLogRecPtr end)
{
	TimeLineID timeline;
	bool crc_ok;
	ControlFileData *control = get_controlfile(DataDir, &crc_ok);

	GetXLogReplayRecPtr(&timeline);
	if (!crc_ok || end < control->minRecoveryPoint)
		return;
	CheckPointBuffers(CHECKPOINT_IMMEDIATE);
	ProcessSyncRequests();
	stop_without_wal(control, end, timeline);
}

/* Fail if the valid WAL ends before the commits that were copied from the ring to pg_wal. */
static void
check_end_covers_ring(XLogRecPtr end)
{
	if (end < applied.end_of_wal)
		ereport(FATAL, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("pg_wal is broken at %X/%X, before the commits that were restored from the ring",
					   LSN_FORMAT_ARGS(end)),
				errdetail("Those end at %X/%X.", LSN_FORMAT_ARGS(applied.end_of_wal)),
				errhint("Put the damaged segment back from the archive or a standby, and start again.  Otherwise restore a backup, or accept the loss with nvwal.discard_ring = '" NONCE_FORMAT
						"'.",
						NONCE_ARG(applied.nonce)));
}

/* Read the notes and set recovery up for them, after the old ring has been dealt with. */
void
repair_begin(ControlFileData *control)
{
	repair = note_read(NOTE_REPAIR, control_timeline(control));
	discard = note_read(NOTE_DISCARD, control_timeline(control));
	applied = note_read(NOTE_APPLIED, control_timeline(control));

	/* Without the hook there is no callback at the end of the WAL, so scan for that end now. */
	if (note_exists(applied) && !server->has_hook)
		check_end_covers_ring(
			walscan(control, control_timeline(control), NULL, WALSCAN_NO_LIMIT, false)
				.last_record_end);

	/*
	 * Single-user mode after a discard stops at once.  It need not replay, because a primary's
	 * data files are complete up to each checkpoint.  A former standby would have to replay, so
	 * recovery/decide.c has refused it with VETO_SINGLE_USER.
	 */
	if (note_exists(discard) && !IsPostmasterEnvironment)
	{
		WalScanResult scan = walscan(control, discard.timeline, NULL, WALSCAN_NO_LIMIT, true);

		stop_without_wal(control, scan.last_record_end, discard.timeline);
	}
	set_crash_recovery_timeline(control, &discard);

	/* In a restart after a backend's crash, the postmaster may still have the last override. */
	restore_latest_timeline_goal();
	if (note_exists(repair) && IsPostmasterEnvironment)
		repair_settings_check(control);
	if (note_exists(repair) || note_exists(discard))
		begin_on_own_timeline(control, Max(repair.timeline, discard.timeline));
}

/*
 * Return the repair or discard note, if its file still exists.  The walreceiver cannot trust its
 * inherited copies, because the startup process may have removed the notes since.
 */
static Note
pending_note(void)
{
	Note note = note_exists(repair) ? note_read(NOTE_REPAIR, repair.timeline) : repair;

	return !note_exists(note) && note_exists(discard) ? note_read(NOTE_DISCARD, discard.timeline) :
														note;
}

/* Has this node lost a ring, and not caught up since? */
bool
repair_or_discard_is_pending(void)
{
	return note_exists(pending_note());
}

/* Return why catching up with this server would not prove that we have all our WAL, or NULL. */
static const char *
why_upstream_is_insufficient(const Note *note, const Upstream *upstream)
{
	if (note->source == SOURCE_SELF && upstream->timeline == note->timeline && upstream->is_standby)
		return "This node was the primary, and the upstream server is a standby that is still on its timeline.";
	if (note->source == SOURCE_PRIMARY && upstream->is_standby)
		return "This node was fed by a primary, and the upstream server is a standby, which may lag.";
	if (upstream->timeline < note->timeline ||
		(upstream->timeline == note->timeline && upstream->lsn < note->end_of_wal))
		return "The upstream server has less WAL than this node.";
	return NULL;
}

/*
 * Stop the server cleanly.  The walreceiver calls this when the node cannot catch up, and it does
 * not return.  First advance minRecoveryPoint, which shows pg_rewind and Patroni how far replay
 * got.
 */
void
repair_stop_server(XLogRecPtr replayed)
{
	XLogFlush(replayed);
	repair_settings_report_ready();
	kill(PostmasterPid, SIGINT);
	proc_exit(0);
}

/*
 * Tell the startup process which server the walreceiver is about to stream from, and where that
 * server's WAL ends.  During a repair, log where the repair will end, or why it cannot.
 */
void
repair_connected(const Upstream *upstream)
{
	Note note = pending_note();
	const char *reason;

	SpinLockAcquire(&shared->mutex);
	shared->upstream = *upstream;
	SpinLockRelease(&shared->mutex);
	if (!note_exists(note))
		return;
	repair_settings_name_slot_in_errors();
	reason = why_upstream_is_insufficient(&note, upstream);
	if (note_exists(repair) && reason != NULL)
		ereport(LOG, errmsg("the repair cannot end with this upstream server"),
				errdetail_internal("%s", reason),
				errhint("Promote a standby, or point \"primary_conninfo\" at the primary."));
	else if (note_exists(repair))
		ereport(LOG, errmsg("the repair will end at %X/%X on timeline %u",
							LSN_FORMAT_ARGS(upstream->lsn), upstream->timeline));
	WakeupRecovery();
}

/*
 * Drop all logical slots, because a later timeline may have replaced WAL that they decoded from
 * the lost ring.  Nobody is connected during a repair, so no slot is in use, and none can appear.
 */
static void
drop_logical_slots(void)
{
	List *databases = NIL;
	ListCell *cell;

	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (!slot->in_use || !SlotIsLogical(slot))
			continue;
		ereport(WARNING,
				errmsg("dropping replication slot \"%s\", because the timeline has changed since the ring was lost",
					   NameStr(slot->data.name)),
				errhint(
					"Rebuild the subscriber that used it on this node.  A failover slot is synchronised again."));
		databases = lappend_oid(databases, slot->data.database);
	}
	foreach(cell, databases)
		ReplicationSlotsDropDBSlots(lfirst_oid(cell));
	discard_all_snapshots();
}

/* Remove the notes if replay has reached the position that a suitable upstream reported. */
static void
finish_if_caught_up(void)
{
	TimeLineID timeline;
	XLogRecPtr replayed = GetXLogReplayRecPtr(&timeline);
	Upstream upstream;
	char host[NI_MAXHOST];
	int port;

	SpinLockAcquire(&shared->mutex);
	upstream = shared->upstream;
	SpinLockRelease(&shared->mutex);
	if (upstream.timeline == 0 || timeline != upstream.timeline || replayed < upstream.lsn ||
		why_upstream_is_insufficient(note_exists(repair) ? &repair : &discard, &upstream) != NULL)
		return;

	/*
	 * Before the notes go, make sure that a crash cannot lose this WAL again.  In recovery,
	 * XLogFlush() advances minRecoveryPoint, which first drains the ring if it is in use.
	 */
	XLogFlush(replayed);
	if (note_exists(repair) && timeline != repair.timeline)
		drop_logical_slots();
	note_remove(NOTE_DISCARD);
	note_remove(NOTE_LOST);
	note_remove(NOTE_REPAIR);

	SpinLockAcquire(&WalRcv->mutex);
	strlcpy(host, WalRcv->sender_host, sizeof(host));
	port = WalRcv->sender_port;
	SpinLockRelease(&WalRcv->mutex);
	if (note_exists(repair))
		ereport(LOG,
				errmsg("the repair of ring " NONCE_FORMAT " is complete", NONCE_ARG(repair.nonce)),
				errdetail("This node has replayed up to %X/%X on timeline %u, from the %s at \"%s\", port %d.",
						  LSN_FORMAT_ARGS(replayed), timeline,
						  upstream.is_standby ? "standby" : "primary", host, port));
	repair = discard = (Note){0};
}

/*
 * Cancel any request to promote, and return whether there was one.  A trigger file must go too.
 */
static bool
remove_promote_request(void)
{
	const char *trigger = compat_promote_trigger_file();
	bool triggered = trigger[0] != '\0' && access(trigger, F_OK) == 0;

	if (triggered && unlink(trigger) != 0 && errno != ENOENT)
		file_error("remove", trigger);
	if (!IsPromoteSignaled())
		return triggered;
	RemovePromoteSignalFiles();
	ResetPromoteSignaled();
	return true;
}

/*
 * The hook's "hold_recovery": return true while a repair is pending, so that recovery does not
 * count as consistent.  This also removes the note of a repair or a discard once the node has
 * caught up with its upstream.
 *
 * During a repair, a request to promote is dropped and not deferred: by the time that the repair
 * ends, the cluster has a primary.
 */
bool
repair_holds_recovery(void)
{
	if (!note_exists(repair) && !note_exists(discard))
		return false;
	if (note_exists(repair) && remove_promote_request())
		ereport(WARNING,
				errmsg("ignoring a request to promote, because this standby is under repair"),
				errhint(
					"Promote another standby.  If there is none, see \"Ring lost\" in nvwal's runbook."));
	if (note_exists(repair) && IsUnderPostmaster)
		repair_settings_warn_if_no_upstream();
	if (GetXLogReplayRecPtr(NULL) != InvalidXLogRecPtr)
	{
		restore_latest_timeline_goal();
		finish_if_caught_up();
	}
	return note_exists(repair);
}

/* Fetch later history files from the archive, as a promotion does, to avoid their numbers. */
static void
fetch_archived_histories(void)
{
	ArchiveRecoveryRequested = true;
	restoreTimeLineHistoryFiles(recoveryTargetTLI + 1, findNewestTimeLine(recoveryTargetTLI) + 1);
	ArchiveRecoveryRequested = false;
}

/*
 * The hook's "end_recovery": core calls this when replay has ended at "end".  If a discard needs a
 * new timeline, return the reason to write in its history file.  Otherwise return NULL.
 *
 * This does not return during a repair, nor if replay has fallen short of an applied ring's
 * commits.
 */
char *
repair_end_recovery(XLogRecPtr end)
{
	if (note_exists(repair) && !IsPostmasterEnvironment)
		stop_after_replay(end);
	if (note_exists(repair))
		ereport(FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("recovery cannot end while this node is under repair"));
	check_end_covers_ring(end);
	if (!note_exists(discard))
		return NULL;
	if (!ArchiveRecoveryRequested)
		fetch_archived_histories();
	return psprintf(DISCARD_REASON NONCE_FORMAT, NONCE_ARG(discard.nonce));
}

/*
 * Write no-op records up to "upto".  A logical consumer may have been given that position before
 * the ring was lost, and would skip any commit below it.
 */
static void
fill_wal(XLogRecPtr upto)
{
	static char filler[1024];

	while (GetXLogInsertEndRecPtr() < upto)
	{
		XLogBeginInsert();
		XLogRegisterData(filler, sizeof(filler));
		(void) XLogInsert(RM_XLOG_ID, XLOG_NOOP);
	}
	XLogFlush(GetXLogInsertEndRecPtr());
}

/*
 * At the end of recovery, fill the WAL up to the position in NOTE_LOST, and remove the
 * notes.  Removing them is safe because pg_control now has any new timeline that a discard needed,
 * or a checkpoint past an applied ring's commits.
 */
void
repair_recovery_ended(void)
{
	Note loss = note_read(NOTE_LOST, 0);

	if (note_exists(loss))
		fill_wal(loss.end_of_wal);
	note_remove(NOTE_DISCARD);
	note_remove(NOTE_APPLIED);

	/* Single-user mode keeps this note, so the next start still warns of the discard. */
	if (IsUnderPostmaster)
		note_remove(NOTE_LOST);
}

/*
 * Is a repair under way?  Our copy of the note may be out of date, so also look for the directory
 * that is removed with the note.  The ring is not used during a repair, so that all streamed WAL
 * is synced.
 */
bool
repair_is_under_way(void)
{
	return note_exists(repair) && access(REPAIR_GUARD_DIR, F_OK) == 0;
}
