/*-------------------------------------------------------------------------
 *
 * upstream.c
 *	  Look at the server that the walreceiver is about to stream from.
 *
 * A timeline and an LSN must name one content.  Two nodes can take the same timeline
 * number, and a discard's is told from another by the nonce in its history file.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "access/timeline.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "port/hook.h"
#include "replication/walreceiver.h"
#include "server/repair.h"
#include "server/shmem.h"
#include "server/upstream.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/pg_lsn.h"

/* The last answer to IDENTIFY_SYSTEM, which core has yet to accept. */
static Upstream answer;

void
upstream_identified(const char *lsn, const char *in_hot_standby)
{
	bool failed;

	answer.lsn = pg_lsn_in_internal(lsn, &failed);
	answer.is_standby = in_hot_standby != NULL && strcmp(in_hot_standby, "on") == 0;
}

/* Returns NULL if pg_wal has no history file for this timeline. */
static char *
read_own_history(TimeLineID timeline)
{
	char path[MAXPGPATH];
	StringInfoData text;
	FILE *file;

	TLHistoryFilePath(path, timeline);
	file = AllocateFile(path, "r");
	if (file == NULL)
		return NULL;
	initStringInfo(&text);
	while (pg_get_line_append(file, &text, NULL))
		;
	FreeFile(file);
	return text.data;
}

static char *
fetch_history(WalReceiverConn *conn, TimeLineID timeline)
{
	char *name;
	char *content;
	int length;

	walrcv_readtimelinehistoryfile(conn, timeline, &name, &content, &length);
	return pnstrdup(content, length);
}

/* Where a history leaves this timeline, or InvalidXLogRecPtr if it was never on it. */
static XLogRecPtr
switch_point(const char *history, TimeLineID timeline)
{
	for (const char *line = history; *line != '\0'; line += strspn(line, "\n"))
	{
		TimeLineID parent;
		uint32 high;
		uint32 low;

		if (sscanf(line, "%u\t%X/%X", &parent, &high, &low) == 3 && parent == timeline)
			return (uint64) high << 32 | low;
		line += strcspn(line, "\n");
	}
	return InvalidXLogRecPtr;
}

/* A history file begins with the whole of its parent's. */
static void
compare_histories(WalReceiverConn *conn, TimeLineID ours, TimeLineID theirs)
{
	char *history = NULL;

	for (TimeLineID timeline = Max(ours, 2); timeline <= theirs; timeline++)
	{
		char *own = read_own_history(timeline);

		if (own != NULL && history == NULL)
			history = fetch_history(conn, theirs);
		if (own == NULL ||
			(timeline < theirs && switch_point(history, timeline) == InvalidXLogRecPtr))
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
 * A node that has lost a ring and is past the fork can never catch up.  Stop it
 * cleanly, with a minRecoveryPoint that shows pg_rewind and Patroni how far it got.
 */
static void
stop_if_diverged(WalReceiverConn *conn, TimeLineID ours, XLogRecPtr replayed, TimeLineID theirs)
{
	XLogRecPtr fork = switch_point(fetch_history(conn, theirs), ours);

	if (replayed <= fork)
		return;
	XLogFlush(replayed);
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stopping, because this server's WAL goes past the fork of timeline %u", theirs),
			fork == InvalidXLogRecPtr ?
				errdetail("It has replayed up to %X/%X on timeline %u, which the upstream server was never on.",
						  LSN_FORMAT_ARGS(replayed), ours) :
				errdetail("It has replayed up to %X/%X on timeline %u, which the upstream server left at %X/%X.",
						  LSN_FORMAT_ARGS(replayed), ours, LSN_FORMAT_ARGS(fork)),
			errhint("Run pg_rewind, and start it as a standby again."));
	kill(PostmasterPid, SIGINT);
	proc_exit(0);
}

void
upstream_connected(WalReceiverConn *conn, TimeLineID timeline)
{
	TimeLineID ours;
	XLogRecPtr replayed = GetXLogReplayRecPtr(&ours);

	/* Streaming can begin before replay does, to fetch the first checkpoint. */
	compare_histories(conn, replayed != InvalidXLogRecPtr ? ours : WalRcv->receiveStartTLI,
					  timeline);
	if (replayed != InvalidXLogRecPtr && timeline > ours && repair_is_pending())
		stop_if_diverged(conn, ours, replayed, timeline);

	answer.timeline = timeline;
	SpinLockAcquire(&nvwal_shared->upstream_mutex);
	nvwal_shared->upstream = answer;
	SpinLockRelease(&nvwal_shared->upstream_mutex);
	repair_connected(&answer);
}
