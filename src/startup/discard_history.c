/*-------------------------------------------------------------------------
 *
 * discard_history.c
 *	  Find discards in timeline history files, and keep restores out of discarded WAL.
 *
 * An archive that is fed by streaming, as by pg_receivewal, keeps WAL that was lost with a ring.
 * A restore that replays it has commits that the primary lacks, and none of the later ones.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "port/fileops.h"
#include "startup/internal.h"
#include "startup/startup.h"
#include "storage/fd.h"

/* Return the palloc'd text of this timeline's history file, or NULL if pg_wal has none. */
char *
discard_history_read(TimeLineID timeline)
{
	char path[MAXPGPATH];
	StringInfoData text;
	FILE *file;

	TLHistoryFilePath(path, timeline);
	file = AllocateFile(path, "r");
	if (file == NULL && errno == ENOENT)
		return NULL;
	if (file == NULL)
		file_error("open", path);
	initStringInfo(&text);
	while (pg_get_line_append(file, &text, NULL))
		;
	FreeFile(file);
	return text.data;
}

/*
 * Find the point at which a timeline history leaves "timeline".  "history" is the text of a
 * history file, or NULL.  has_discard is set if a discard made that fork or any later one.
 */
Fork
discard_history_find_fork(const char *history, TimeLineID timeline)
{
	for (const char *line = history; line != NULL && *line != '\0'; line += strspn(line, "\n"))
	{
		TimeLineID parent;
		uint32 high;
		uint32 low;

		if (sscanf(line, "%u\t%X/%X", &parent, &high, &low) == 3 && parent == timeline)
			return (Fork){(uint64) high << 32 | low, strstr(line, DISCARD_REASON) != NULL};
		line += strcspn(line, "\n");
	}
	return (Fork){0};
}

/*
 * Refuse to start a restored backup that would stay on "timeline", although a history file shows
 * that a discard has ended that timeline.  A backup stays on its timeline if there is no signal
 * file.  Barman restores that way by default, but it does bring the later history files.
 */
void
discard_history_check_restore(TimeLineID timeline)
{
	DIR *dir;
	struct dirent *de;

	if (!path_exists(BACKUP_LABEL_FILE) || path_exists(RECOVERY_SIGNAL_FILE) ||
		path_exists(STANDBY_SIGNAL_FILE))
		return;
	dir = AllocateDir(XLOGDIR);
	while ((de = ReadDir(dir, XLOGDIR)) != NULL)
		if (IsTLHistoryFileName(de->d_name) &&
			discard_history_find_fork(discard_history_read(strtoul(de->d_name, NULL, 16)), timeline)
				.has_discard)
			ereport(FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("this restore would stay on timeline %u, and miss all commits since a ring was discarded",
						   timeline),
					errdetail("History file \"%s\" records the discard, and there is no recovery.signal.",
							  de->d_name),
					errhint(
						"Restore again with recovery.signal; in Barman, add \"--target-tli latest\".  For the state before the discard, choose timeline \"current\"."));
	FreeDir(dir);
}

/*
 * Refuse to end a restore that has replayed past the fork of a discard.  That can happen because
 * core reads the old timeline's segment if the target timeline's is missing.
 */
void
discard_history_check_end(XLogRecPtr end, TimeLineID timeline)
{
	const Fork fork = discard_history_find_fork(discard_history_read(recoveryTargetTLI), timeline);

	if (fork.has_discard && end > fork.lsn)
		ereport(FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("recovery has replayed WAL that is not in the history of timeline %u",
					   recoveryTargetTLI),
				errdetail("It went on to %X/%X on timeline %u, past the fork at %X/%X, because the next timeline's segment was missing.",
						  LSN_FORMAT_ARGS(end), timeline, LSN_FORMAT_ARGS(fork.lsn)),
				errhint("Restore again once that segment is in the archive.  To keep the commits past the fork instead, start with recovery_target_timeline = %u.",
						timeline));
}
