/*-------------------------------------------------------------------------
 *
 * startup.c
 *	  What the server's start and its WAL recovery do about the last run's ring.
 *
 * After a crash, the last commits may be only in the ring of the last run.  The postmaster deals
 * with that ring in shmem_startup_hook, before anything reads pg_wal.  It calls src/recovery/ to
 * examine the files, decide, and copy the ring into pg_wal or give it up.  That folder works on
 * files alone, so that pg_nvwal can link it too.  This one has the parts that need a server.  The
 * postmaster then has src/running/ make a new ring, if the settings ask for one.
 *
 * If the old ring was applied, ordinary WAL recovery follows, and we only check that it gets far
 * enough.  If it was lost, other servers may have WAL that this one lacks, and recovery has to be
 * steered.  src/recovery/ leaves a note that says how.  In a repair, the node streams the lost
 * WAL again before it counts as consistent.  After a discard, it ends recovery on a new timeline.
 * repair.c does both, through the core hook.  A discard needs no new timeline if no other server
 * can have the lost WAL, as with a volatile ring or one from an unpatched run.
 *
 * Three files guard against what a discard can lead to: upstream.c against streaming from a server
 * with a different history, and discard_history.c and replay_end.c against a restore that follows
 * the discarded WAL.  replay_end.c also sees that a restore's WAL is archived.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "port/server.h"
#include "port/version.h"
#include "recovery/control.h"
#include "recovery/recovery.h"
#include "running/running.h"
#include "segment/segcheck.h"
#include "settings/settings.h"
#include "startup/internal.h"
#include "startup/startup.h"
#include "storage/shmem.h"

StartReport nvwal_start_report;

/* Where the last ring that was applied begins, or InvalidXLogRecPtr. */
static XLogRecPtr restored_from;

/* Widen the range of recovered WAL that nvwal_status shows, to include this ring's. */
static void
add_to_recovered_range(const RingFile *ring)
{
	StartReport *report = &nvwal_start_report;

	report->recovered_from = report->recovered_to == InvalidXLogRecPtr ?
								 ring->start :
								 Min(report->recovered_from, ring->start);
	report->recovered_to = Max(report->recovered_to, ring->end);
}

/* Return where the last applied ring begins.  Recovery should get at least that far. */
static XLogRecPtr
last_ring_start(const ClusterState *state)
{
	XLogRecPtr start = nvwal_start_report.recovered_from;

	for (int i = 0; i < state->continuing_count; i++)
		start = Max(start, state->continuing[i].ring.start);
	return start;
}

/*
 * Fill in nvwal_start_report.  Also warn of a discard that was made earlier, by pg_nvwal or by
 * another start.  Each start repeats that warning until recovery has ended.
 */
static void
report_outcome(const ClusterState *state)
{
	Note loss = note_read(NOTE_LOST, 0);

	if (state->action == ACTION_APPLY)
		add_to_recovered_range(&state->ring);
	for (int i = 0; i < state->continuing_count; i++)
		add_to_recovered_range(&state->continuing[i].ring);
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

/* Return core's copy of pg_control in shared memory, which is the one that recovery reads. */
ControlFileData *
startup_control_file(void)
{
	bool found;
	ControlFileData *control = ShmemInitStruct("Control File", sizeof(ControlFileData), &found);

	if (!found)
		elog(FATAL, "could not find the control file in shared memory");
	return control;
}

/* Log nvwal's version and the kind of server, and warn if a setting needs the missing hook. */
static void
report_server(void)
{
	ereport(LOG, errmsg("starting nvwal %s on a server %s the core hook", NVWAL_VERSION,
						server->has_hook ? "with" : "without"));
	if (settings.missing_hook_reason != NULL)
		ereport(WARNING, errmsg("nvwal uses no ring, because %s", settings.missing_hook_reason),
				errdetail("Commits wait for fsync, and pg_wal is written as on stock PostgreSQL."),
				errhint(
					"Change that setting, or run a server with the hook.  See \"Without the hook\" in nvwal's manual."));
}

/*
 * Deal with the last run's ring, and make the new one.  This runs as shared memory is created,
 * and is FATAL if the cluster must not start.
 */
void
startup_handle_rings(void)
{
	ControlFileData *control = startup_control_file();
	Cluster cluster = {
		.control = control,
		.medium = settings.medium,
		.starting = true,
		.lacks_hook = !server->has_hook,
		.single_user = !IsPostmasterEnvironment,
		.has_conninfo = PrimaryConnInfo[0] != '\0',
		.has_target = recoveryTarget != RECOVERY_TARGET_UNSET,
		.discard_nonce = settings.discard_nonce,
		.discards_lost_ring = settings.on_lost_ring == LOST_RING_DISCARD,
		.archiving = control->state == DB_IN_ARCHIVE_RECOVERY ?
						 XLogArchiveMode == ARCHIVE_MODE_ALWAYS :
						 XLogArchiveMode != ARCHIVE_MODE_OFF,
	};
	ClusterState state;
	char *directory = NULL;

	early_log_record(true);
	if (IsPostmasterEnvironment)
		report_server();

	nvwal_start_report = (StartReport){0};
	segment_setup.ring_path = NULL;
	page_images_begin(control);

	/*
	 * If writes to the device hang, reads may still work, as on a frozen filesystem.  Test both,
	 * since the old ring only has to be read.
	 */
	first_ring_device_was_stalled = settings.wants_ring && !first_ring_device_answers();
	cluster.ring_directory_hangs = first_ring_device_was_stalled &&
								   !first_ring_directory_is_readable();
	if (settings.directory[0] != '\0')
		cluster.ring_directory = make_absolute_path(settings.directory);

	/*
	 * These checks can refuse the start, so make them before recovery_carry_out() changes files.
	 */
	if (settings.wants_ring)
		watchdog_require();
	recovery_examine(&state, &cluster);
	if (state.action == ACTION_REFUSE)
		refusal_report(&state, FATAL);
	discard_history_check_restore(control_timeline(control));
	if (settings.wants_ring && !first_ring_device_was_stalled)
		directory = first_ring_prepare_directory();
	if (server->has_hook)
		segcheck_write_method(&segment_setup);

	recovery_carry_out(&state);
	recovery_close(&state);
	free(unconstify(char *, cluster.ring_directory));
	report_outcome(&state);
	kept_ring_remember(&state.kept);
	replay_end_prepare(control->checkPointCopy.redo, state_restores_to_end(&state));
	restored_from = last_ring_start(&state);
	repair_begin(control);

	if (settings.wants_ring)
		first_ring_create(directory, control);
	if (directory != NULL)
		pfree(directory);
	early_log_record(false);
}

/*
 * Clean up after recovery, and activate the new ring if nothing prevents that.  "timeline" is the
 * one that new WAL is written on.  With the hook, core calls this just before the server accepts
 * writes.  Without it, the watchdog calls this just after.
 */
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
