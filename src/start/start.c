/*-------------------------------------------------------------------------
 *
 * start.c
 *	  Settle the old ring and make the new one, as shared memory is created.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "lifecycle/lifecycle.h"
#include "live/live.h"
#include "lost/lost.h"
#include "miscadmin.h"
#include "port/server.h"
#include "port/version.h"
#include "recovery/recovery.h"
#include "recovery/refusal.h"
#include "segment/segcheck.h"
#include "settings/settings.h"
#include "start/early_log.h"
#include "start/replay_end.h"
#include "start/start.h"
#include "storage/shmem.h"

StartReport nvwal_start_report;

/* Where the WAL begins that came out of a ring. */
static XLogRecPtr restored_from;

/* The view shows all that was restored, however many rings that took. */
static void
report_applied(const RingFile *ring)
{
	StartReport *report = &nvwal_start_report;

	report->recovered_from = report->recovered_to == InvalidXLogRecPtr ?
								 ring->start :
								 Min(report->recovered_from, ring->start);
	report->recovered_to = Max(report->recovered_to, ring->end);
}

/* Where the last of the rings that were applied begins.  Recovery should get at least that far. */
static XLogRecPtr
last_ring_start(const ClusterState *state)
{
	XLogRecPtr start = nvwal_start_report.recovered_from;

	for (int i = 0; i < state->continuing_count; i++)
		start = Max(start, state->continuing[i].ring.start);
	return start;
}

/* A discard is reported by each start until recovery has ended, whoever has made it. */
static void
report_outcome(const ClusterState *state)
{
	Note loss = note_read(NOTE_LOST, 0);

	if (state->action == ACTION_APPLY)
		report_applied(&state->ring);
	for (int i = 0; i < state->continuing_count; i++)
		report_applied(&state->continuing[i].ring);
	if (!note_exists(loss))
		loss = note_read(NOTE_DISCARD, 0);
	nvwal_start_report.discarded_nonce = loss.nonce;
	if (note_exists(loss) && state->action != ACTION_DISCARD)
		ereport(WARNING,
				errmsg("ring " NONCE_FORMAT " was discarded, and any commits after %X/%X with it",
					   NONCE_ARG(loss.nonce),
					   LSN_FORMAT_ARGS(state->has_discard_note ? state->discard.end_of_wal :
																 loss.end_of_wal)),
				errhint("See \"After a discard\" in nvwal's runbook."));
}

/* Core's copy of pg_control in shared memory, from which recovery takes its bearings. */
ControlFileData *
startup_control_file(void)
{
	bool found;
	ControlFileData *control = ShmemInitStruct("Control File", sizeof(ControlFileData), &found);

	if (!found)
		elog(FATAL, "could not find the control file in shared memory");
	return control;
}

static void
report_server(void)
{
	ereport(LOG, errmsg("starting nvwal %s on a server %s the core hook", NVWAL_VERSION,
						server->has_hook ? "with" : "without"));
	if (settings.needs_hook != NULL)
		ereport(WARNING, errmsg("nvwal uses no ring, because %s", settings.needs_hook),
				errdetail("Commits wait for fsync, and pg_wal is written as on stock PostgreSQL."),
				errhint(
					"Change that setting, or run a server with the hook.  See \"Without the hook\" in nvwal's manual."));
}

void
startup_settle_rings(void)
{
	ControlFileData *control = startup_control_file();
	Cluster cluster = {
		.control = control,
		.medium = settings.medium,
		.starting = true,
		.cannot_steer_recovery = !server->has_hook,
		.single_user = !IsPostmasterEnvironment,
		.has_conninfo = PrimaryConnInfo[0] != '\0',
		.has_target = recoveryTarget != RECOVERY_TARGET_UNSET,
		.discard_nonce = settings.discard_nonce,
		.ring_may_vanish = settings.on_lost_ring == LOST_RING_DISCARD,
		.archiving = control->state == DB_IN_ARCHIVE_RECOVERY ?
						 XLogArchiveMode == ARCHIVE_MODE_ALWAYS :
						 XLogArchiveMode != ARCHIVE_MODE_OFF,
	};
	ClusterState state;
	const bool has_directory = settings.wants_ring && settings.directory[0] != '\0';
	char *directory = NULL;

	earlylog_record(true);
	if (IsPostmasterEnvironment)
		report_server();

	nvwal_start_report = (StartReport){0};
	segment_setup.ring_path = NULL;
	hints_begin(control);

	/* A stalled device can often still be read, as when its filesystem is frozen. */
	newring_was_stalled = has_directory && !newring_device_answers();
	cluster.ring_directory_hangs = newring_was_stalled && !newring_directory_is_readable();
	if (settings.directory[0] != '\0')
		cluster.ring_directory = make_absolute_path(settings.directory);

	/* Whatever can be refused is, before anything changes. */
	if (settings.wants_ring)
		watchdog_require();
	recovery_examine(&state, &cluster);
	if (state.action == ACTION_REFUSE)
		refusal_report(&state, FATAL);
	if (has_directory && !newring_was_stalled)
		directory = newring_directory();
	if (server->has_hook)
		segcheck_settings(&segment_setup);

	recovery_carry_out(&state);
	recovery_close(&state);
	free(unconstify(char *, cluster.ring_directory));
	report_outcome(&state);
	kept_ring_remember(&state.kept);
	replay_end_prepare(state_restores_to_end(&state) ? control->checkPointCopy.redo :
													   InvalidXLogRecPtr);
	restored_from = last_ring_start(&state);
	repair_begin(control);

	if (settings.wants_ring)
		newring_create(directory, control);
	if (directory != NULL)
		pfree(directory);
	earlylog_record(false);
}

/* Recovery is over, and new WAL is on this timeline. */
void
startup_recovery_ended(TimeLineID timeline)
{
	const XLogRecPtr end = GetXLogReplayRecPtr(NULL);

	if (recoveryTarget == RECOVERY_TARGET_UNSET && end < restored_from)
		ereport(WARNING,
				errmsg("recovery ends at %X/%X, before the commits that were restored from the ring",
					   LSN_FORMAT_ARGS(end)),
				errhint("To get them, restore again with all the WAL up to %X/%X.",
						LSN_FORMAT_ARGS(restored_from)));
	repair_recovery_ended();
	kept_ring_remove_if_replayed(true);
	lifecycle_end_of_recovery(timeline);
}
