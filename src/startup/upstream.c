/*-------------------------------------------------------------------------
 *
 * upstream.c
 *	  Check the server that the walreceiver is about to stream from.
 *
 * A timeline and an LSN must mean the same WAL on both servers.  After a discard they may not,
 * because two nodes can take the same timeline number.  The history file of a discard has the
 * ring's nonce, so comparing history files detects that.
 *
 * We also stop a node that has lost a ring and can never catch up with this upstream, so that the
 * operator can rewind it or change its settings.  The same goes for a standby that has replayed
 * discarded WAL.  Otherwise we tell repair.c where the upstream's WAL ends.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "port/hook.h"
#include "replication/walreceiver.h"
#include "startup/internal.h"
#include "startup/startup.h"
#include "utils/pg_lsn.h"

static char *
fetch_history(WalReceiverConn *conn, TimeLineID timeline)
{
	char *name;
	char *content;
	int length;

	walrcv_readtimelinehistoryfile(conn, timeline, &name, &content, &length);
	return pnstrdup(content, length);
}

/*
 * Raise an error if one of our timelines from "ours" to "theirs" differs from the upstream's of
 * that number, and a discard is involved.  A history file begins with the whole of its parent's,
 * so ours must be a prefix of the upstream's latest.
 */
static void
compare_histories(WalReceiverConn *conn, TimeLineID ours, TimeLineID theirs)
{
	char *history = NULL;

	for (TimeLineID timeline = Max(ours, 2); timeline <= theirs; timeline++)
	{
		char *own = discard_history_read(timeline);

		if (own != NULL && history == NULL)
			history = fetch_history(conn, theirs);

		/* Skip a timeline that we have no file for, or that the upstream was never on. */
		if (own == NULL || (timeline < theirs &&
							discard_history_find_fork(history, timeline).lsn == InvalidXLogRecPtr))
			continue;
		if (strncmp(own, history, strlen(own)) != 0 &&
			(strstr(own, DISCARD_REASON) || strstr(history, DISCARD_REASON)))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("timeline %u of the upstream server is not the timeline %u of this server",
						   timeline, timeline),
					errdetail(
						"Their history files differ: two servers took that number, one of them by discarding a ring."),
					errhint(
						"pg_rewind cannot tell them apart.  Rebuild this server with pg_basebackup."));
	}
}

/*
 * Stop the server if it has replayed past the fork, since it can then never catch up.  An invalid
 * fork.lsn means that timeline "theirs" does not descend from "ours", which also stops it.
 */
static void
stop_if_diverged(Fork fork, TimeLineID ours, XLogRecPtr replayed, TimeLineID theirs)
{
	if (replayed <= fork.lsn)
		return;
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stopping, because this server's WAL goes past the fork of timeline %u", theirs),
			fork.lsn == InvalidXLogRecPtr ?
				errdetail("It has replayed up to %X/%X on timeline %u, which the upstream server was never on.",
						  LSN_FORMAT_ARGS(replayed), ours) :
				errdetail("It has replayed up to %X/%X on timeline %u, which the upstream server left at %X/%X.",
						  LSN_FORMAT_ARGS(replayed), ours, LSN_FORMAT_ARGS(fork.lsn)),
			errhint("Run pg_rewind, and start it as a standby again."));
	repair_stop_server(replayed);
}

/*
 * Stop a standby that has replayed discarded WAL, and now asks for the timeline after the
 * discard, as core does after a restart.  It would otherwise accept new WAL that happens to fit.
 */
static void
stop_if_past_discard(void)
{
	TimeLineID ours;
	TimeLineID wanted = WalRcv->receiveStartTLI;
	XLogRecPtr replayed = GetXLogReplayRecPtr(&ours);
	Fork fork;

	if (replayed == InvalidXLogRecPtr || wanted <= ours)
		return;
	fork = discard_history_find_fork(discard_history_read(wanted), ours);
	if (fork.has_discard)
		stop_if_diverged(fork, ours, replayed, wanted);
}

/*
 * Stop the server if recovery_target_timeline keeps a repair from reaching the upstream's
 * timeline.  Such a node streams up to the fork, where core would wait for ever.  The walreceiver
 * connects again at that point, which brings us here.
 */
static void
stop_if_pinned_at_fork(WalReceiverConn *conn, XLogRecPtr replayed, TimeLineID theirs)
{
	TimeLineID pinned = repair_settings_pinned_timeline();

	if (pinned == 0 || theirs <= pinned ||
		replayed < discard_history_find_fork(fetch_history(conn, theirs), pinned).lsn)
		return;
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stopping, because \"recovery_target_timeline\" keeps the repair from ending"),
			errdetail("It holds this node to timeline %u, and the upstream server is on timeline %u.",
					  pinned, theirs),
			errhint("Set it to \"latest\", and start the server again."));
	repair_stop_server(replayed);
}

/* Core calls this with the upstream's answer to IDENTIFY_SYSTEM, before streaming begins. */
void
upstream_check(WalReceiverConn *conn, const char *system, TimeLineID timeline, const char *lsn,
			   const char *in_hot_standby)
{
	bool failed;
	Upstream upstream = {.timeline = timeline,
						 .lsn = pg_lsn_in_internal(lsn, &failed),
						 .is_standby = in_hot_standby != NULL && strcmp(in_hot_standby, "on") == 0};
	TimeLineID ours;
	XLogRecPtr replayed;

	/* Logical replication's workers get here too. */
	if (!AmWalReceiverProcess())
		return;
	stop_if_past_discard();

	/* Core itself refuses another cluster, or a timeline behind ours. */
	if (strtou64(system, NULL, 10) != GetSystemIdentifier() || timeline < WalRcv->receiveStartTLI)
		return;

	/* Streaming can begin before replay does, to fetch the first checkpoint. */
	replayed = GetXLogReplayRecPtr(&ours);
	compare_histories(conn, replayed != InvalidXLogRecPtr ? ours : WalRcv->receiveStartTLI,
					  timeline);
	if (replayed != InvalidXLogRecPtr && timeline > ours && repair_or_discard_is_pending())
		stop_if_diverged(discard_history_find_fork(fetch_history(conn, timeline), ours), ours,
						 replayed, timeline);
	if (replayed != InvalidXLogRecPtr)
		stop_if_pinned_at_fork(conn, replayed, timeline);
	repair_connected(&upstream);
}
