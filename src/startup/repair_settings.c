/*-------------------------------------------------------------------------
 *
 * repair_settings.c
 *	  Warn of settings that delay a repair or keep it from ending.
 *
 * We override none of them.  The operator may have set one to keep this node from the very WAL
 * that the repair would replay.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "recovery/control.h"
#include "startup/internal.h"
#include "startup/startup.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/pidfile.h"

/* How long we give whoever started the server to see "ready" in postmaster.pid. */
#define START_NOTICE_MS 10000
#define START_NOTICE_STEP_MS 50

static TimeLineID pinned_timeline; /* recovery_target_timeline, or 0 for "latest" */

/* The setting that names a point in the WAL for replay to stop at, or NULL. */
static const char *
target_setting(void)
{
	switch (recoveryTarget)
	{
		case RECOVERY_TARGET_XID:
			return "recovery_target_xid";
		case RECOVERY_TARGET_TIME:
			return "recovery_target_time";
		case RECOVERY_TARGET_NAME:
			return "recovery_target_name";
		case RECOVERY_TARGET_LSN:
			return "recovery_target_lsn";
		default:
			return NULL; /* "immediate" is reached when the repair ends */
	}
}

/* Warn of such settings at the start of a repair, and remember a fixed target timeline. */
void
repair_settings_check(const ControlFileData *control)
{
	if (recovery_min_apply_delay > 0)
		ereport(WARNING, errmsg("the repair also waits for \"recovery_min_apply_delay\""),
				errhint("Lower it to end the repair sooner, which applies the delayed changes."));

	/* If replay reaches the target first, core stops with a message that names no setting. */
	if (target_setting() != NULL)
		ereport(WARNING, errmsg("the repair fails if it reaches \"%s\"", target_setting()),
				errdetail("Recovery is not consistent until this node has caught up."),
				errhint("Remove that setting until the repair is complete."));

	if (recoveryTarget == RECOVERY_TARGET_IMMEDIATE &&
		recoveryTargetAction == RECOVERY_TARGET_ACTION_PROMOTE)
		ereport(WARNING,
				errmsg("\"recovery_target_action\" will promote this node when the repair ends"),
				errdetail("The cluster would then have two primaries."),
				errhint("To keep it a standby, remove \"recovery_target\" and restart."));

	if (recoveryTargetTimeLineGoal == RECOVERY_TARGET_TIMELINE_CONTROLFILE)
		pinned_timeline = control_timeline(control);
	else if (recoveryTargetTimeLineGoal == RECOVERY_TARGET_TIMELINE_NUMERIC)
		pinned_timeline = recoveryTargetTLIRequested;
}

/* The timeline that recovery_target_timeline holds a node under repair to, or 0. */
TimeLineID
repair_settings_pinned_timeline(void)
{
	return repair_is_under_way() ? pinned_timeline : 0;
}

static void
slot_error_context(void *unused)
{
	if (geterrcode() == ERRCODE_PROTOCOL_VIOLATION && PrimarySlotName[0] != '\0' &&
		repair_is_under_way())
		errcontext("repair by streaming, with \"primary_slot_name\" set to \"%s\"",
				   PrimarySlotName);
}

/*
 * Add primary_slot_name to the context of the walreceiver's errors.  If the upstream lacks that
 * slot, the repair just waits, because cluster managers create slots some time after a failover.
 */
void
repair_settings_name_slot_in_errors(void)
{
	static ErrorContextCallback slot_context = {.callback = slot_error_context};

	/* The walreceiver has no context of its own, and exits at its first error. */
	if (error_context_stack == NULL)
		error_context_stack = &slot_context;
}

/* Warn if a reload has emptied primary_conninfo.  A start without it would have been refused. */
void
repair_settings_warn_if_no_upstream(void)
{
	static bool warned;
	bool is_unset = PrimaryConnInfo[0] == '\0';

	if (is_unset && !warned)
		ereport(WARNING, errmsg("the repair waits for \"primary_conninfo\" to be set"),
				errhint("Point it at the primary, and reload the configuration."));
	warned = is_unset;
}

/*
 * Before repair_stop_server() stops the server, report it as ready if the settings ask for a pause
 * at recovery_target = immediate.
 *
 * pg_auto_failover uses those settings to have a node replay its own WAL before pg_rewind.  It
 * waits for postmaster.pid to say "ready", and goes on waiting even after the server has exited.
 * So we write "ready", although the postmaster still refuses connections.  We then give
 * pg_auto_failover time to notice, and to stop the server itself.
 */
void
repair_settings_report_ready(void)
{
	if (recoveryTarget != RECOVERY_TARGET_IMMEDIATE ||
		recoveryTargetAction != RECOVERY_TARGET_ACTION_PAUSE || !EnableHotStandby)
		return;
	ereport(LOG,
			errmsg("reporting the start as complete, because \"recovery_target\" asks for a pause"),
			errdetail("The server takes no connections, and stops within %d seconds.",
					  START_NOTICE_MS / 1000));
	AddToDataDirLockFile(LOCK_FILE_LINE_PM_STATUS, PM_STATUS_READY);
	for (int waited = 0; waited < START_NOTICE_MS; waited += START_NOTICE_STEP_MS)
	{
		/* Which flag the walreceiver's SIGTERM sets depends on the major. */
		if (ShutdownRequestPending || ProcDiePending || !PostmasterIsAlive())
			proc_exit(0);
		pg_usleep(START_NOTICE_STEP_MS * 1000L);
	}
}
