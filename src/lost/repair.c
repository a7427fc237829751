/*-------------------------------------------------------------------------
 *
 * repair.c
 *	  See a node through recovery after the loss of its ring.
 *
 * Other servers may hold WAL that was only in the ring, so this node must not write
 * at those positions on that timeline, nor pass for one that has all it once had.
 * It either streams until it has caught up, or takes a new timeline.  A note in the
 * data directory says which is due, and goes only when that is durable.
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
#include "lost/discard_history.h"
#include "lost/lost.h"
#include "lost/repair.h"
#include "miscadmin.h"
#include "port/compat.h"
#include "port/fileops.h"
#include "port/server.h"
#include "port/shmem.h"
#include "postmaster/startup.h"
#include "recovery/control.h"
#include "recovery/discard.h"
#include "recovery/note.h"
#include "recovery/walscan.h"
#include "replication/slot.h"
#include "replication/walreceiver.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "storage/sync.h"

/* Read by the postmaster and inherited.  The startup process clears its own copies. */
static Note repair;
static Note discard;
static Note applied;
static bool on_own_timeline;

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

/* For the walreceiver. */
bool
repair_upstream_is_standby(void)
{
	return shared->upstream.is_standby;
}

/*
 * Core stops for good if the newest timeline that it can find forks before our
 * checkpoint or minRecoveryPoint, and pg_rewind would not take the crashed cluster
 * that this leaves.  So begin on our own timeline, and look further once replay runs.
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
 * Without standby.signal, core replays only the timeline that pg_control names.  A standby
 * that has written no page of a later one would lose more than its discard announced.
 * Core takes the target from this copy of pg_control, which is in shared memory.
 */
static void
aim_crash_recovery(ControlFileData *control, const Note *note)
{
	TimeLineID known = control_timeline(control);
	Fork fork;

	if (note->timeline <= known || !control_is_standby(control) ||
		path_exists(STANDBY_SIGNAL_FILE) || path_exists(RECOVERY_SIGNAL_FILE))
		return;
	fork = history_fork(history_read(note->timeline), known);
	if (fork.lsn == InvalidXLogRecPtr || note->end_of_wal <= fork.lsn)
		return;
	control->minRecoveryPoint = note->end_of_wal;
	control->minRecoveryPointTLI = tliOfPointInHistory(note->end_of_wal - 1,
													   readTimeLineHistory(note->timeline));
}

static void
leave_own_timeline(void)
{
	if (on_own_timeline)
		recoveryTargetTimeLineGoal = RECOVERY_TARGET_TIMELINE_LATEST;
	on_own_timeline = false;
}

/*
 * pg_rewind runs single-user mode to get a stopped cluster.  A checkpoint would put
 * other WAL where the new primary has the ring's, and pg_rewind might not notice.
 * So give it what a standby leaves that stops at the end of its WAL.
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
 * pg_rewind takes the data files to be complete up to the last checkpoint before the
 * fork.  A crashed standby's are not, so it has to replay its WAL and write them out.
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

/* Take up the notes, once the old ring is settled. */
void
repair_begin(ControlFileData *control)
{
	history_check_restore(control_timeline(control));
	repair = note_read(NOTE_REPAIR, control_timeline(control));
	discard = note_read(NOTE_DISCARD, control_timeline(control));
	applied = note_read(NOTE_APPLIED, control_timeline(control));

	/* This server will not tell us where recovery ends, so find that out now. */
	if (note_exists(applied) && !server->has_hook)
		check_end_covers_ring(
			walscan(control, control_timeline(control), NULL, WALSCAN_NO_LIMIT, false)
				.last_record_end);

	/* Nothing needs replaying: a primary's data files are complete up to each checkpoint. */
	if (note_exists(discard) && !IsPostmasterEnvironment)
	{
		WalScanResult scan = walscan(control, discard.timeline, NULL, WALSCAN_NO_LIMIT, true);

		stop_without_wal(control, scan.last_record_end, discard.timeline);
	}
	aim_crash_recovery(control, &discard);
	leave_own_timeline();
	if (note_exists(repair) && IsPostmasterEnvironment)
		repair_check_settings(control);
	if (note_exists(repair) || note_exists(discard))
		begin_on_own_timeline(control, Max(repair.timeline, discard.timeline));
}

/* For the walreceiver, which may have begun after the startup process was done. */
static Note
pending_note(void)
{
	Note note = note_exists(repair) ? note_read(NOTE_REPAIR, repair.timeline) : repair;

	return !note_exists(note) && note_exists(discard) ? note_read(NOTE_DISCARD, discard.timeline) :
														note;
}

/* Has this node lost a ring, and not caught up since? */
bool
repair_is_pending(void)
{
	return note_exists(pending_note());
}

/* Why catching up with this server would not make us whole, or NULL. */
static const char *
shortcoming(const Note *note, const Upstream *upstream)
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
 * For the walreceiver, when this node cannot catch up.  Stop the server cleanly, with a
 * minRecoveryPoint that shows pg_rewind and Patroni how far it got.
 */
void
repair_stop_server(XLogRecPtr replayed)
{
	XLogFlush(replayed);
	repair_honor_pause_request();
	kill(PostmasterPid, SIGINT);
	proc_exit(0);
}

/* The walreceiver is about to stream from this server. */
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
	repair_name_slot_in_errors();
	reason = shortcoming(&note, upstream);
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
 * A later timeline may have replaced WAL that was decoded from the lost ring.  Nobody is
 * connected during a repair, so no slot is in use, and none can appear.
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
		shortcoming(note_exists(repair) ? &repair : &discard, &upstream) != NULL)
		return;

	/* Have pg_wal and minRecoveryPoint get here, or a crash would make us less than whole. */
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

/* Returns whether there was one.  Core would obey a trigger file that stays. */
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
 * A request to promote is dropped, not kept: by the time that the repair ends,
 * the cluster has a primary.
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
		repair_warn_if_no_upstream();
	if (GetXLogReplayRecPtr(NULL) != InvalidXLogRecPtr)
	{
		leave_own_timeline();
		finish_if_caught_up();
	}
	return note_exists(repair);
}

/* A promotion looks in the archive for timelines that are taken.  So do we. */
static void
fetch_taken_timelines(void)
{
	ArchiveRecoveryRequested = true;
	restoreTimeLineHistoryFiles(recoveryTargetTLI + 1, findNewestTimeLine(recoveryTargetTLI) + 1);
	ArchiveRecoveryRequested = false;
}

/* Replay has ended.  Return the reason for a new timeline, if one is due. */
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
		fetch_taken_timelines();
	return psprintf(DISCARD_REASON NONCE_FORMAT, NONCE_ARG(discard.nonce));
}

/* Logical replication would skip a commit below a position that it has been given. */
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

/* pg_control now has the new timeline, or a checkpoint past the ring's commits. */
void
repair_recovery_ended(void)
{
	Note loss = note_read(NOTE_LOST, 0);

	if (note_exists(loss))
		fill_wal(loss.end_of_wal);
	note_remove(NOTE_DISCARD);
	note_remove(NOTE_APPLIED);
	if (IsUnderPostmaster)
		note_remove(NOTE_LOST);
}

/* Is this node's ring kept out of use, so that all it streams is synced? */
bool
repair_bars_ring(void)
{
	return note_exists(repair) && access(REPAIR_GUARD_DIR, F_OK) == 0;
}
