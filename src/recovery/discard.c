/*-------------------------------------------------------------------------
 *
 * discard.c
 *	  Remove what refers to WAL that was lost with a ring.
 *
 * New WAL will reuse the lost positions.  A WAL summary, logical snapshot or
 * replication slot that knows the old contents would make an incremental backup
 * or a subscriber skip the new ones without a word.
 *
 * This runs before the server reads any of them, and before the marker goes, so
 * a crash in the middle leaves the discard still to be done.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "lib/stringinfo.h"
#include "port/fileops.h"
#include "recovery/discard.h"
#include "replication/slot.h"

#define SNAPSHOTS "pg_logical/snapshots"

/* A slot's "state" file, which slot.c keeps to itself. */
typedef struct SlotFile
{
	uint32 magic;
	pg_crc32c checksum;
	uint32 version;
	uint32 length;
	ReplicationSlotPersistentData data;
} SlotFile;

typedef struct Discard
{
	XLogRecPtr end_of_wal;
	XLogRecPtr floor;
	Decoded decoded;
	bool dry_run;
	StringInfoData kept_slots;
} Discard;

typedef void (*Visitor)(Discard *discard, const char *path, const char *name);

/* Visit each entry of a directory, if it exists, and sync the removals. */
static void
sweep(Discard *discard, const char *directory, Visitor visit)
{
	DIR *dir;
	struct dirent *de;

	if (!path_exists(directory))
		return;
	dir = opendir(directory);
	if (dir == NULL)
		file_error("open directory", directory);
	while (errno = 0, (de = readdir(dir)) != NULL)
	{
		char path[MAXPGPATH];

		snprintf(path, sizeof(path), "%s/%s", directory, de->d_name);
		visit(discard, path, de->d_name);
	}
	if (errno != 0)
		file_error("read directory", directory);
	closedir(dir);
	sync_directory(directory);
}

static void
remove_file(const Discard *discard, const char *path)
{
	if (discard->dry_run)
		printf("It would remove \"%s\".\n", path);
	else if (unlink(path) != 0)
		file_error("remove file", path);
}

/*
 * As core drops a slot: the next start removes the renamed directory.  Overlayfs
 * cannot rename one of a lower layer, so that is removed at once.
 */
static void
drop_slot(const char *path)
{
	char renamed[MAXPGPATH];

	snprintf(renamed, sizeof(renamed), "%s.tmp", path);
	remove_tree(renamed);
	if (rename(path, renamed) == 0)
		return;
	if (errno != EXDEV)
		file_error("rename", path);
	remove_tree(path);
}

/* A summary is named for its timeline, start and end. */
static void
visit_summary(Discard *discard, const char *path, const char *name)
{
	if (strspn(name, "0123456789ABCDEF") == 40 && strcmp(name + 40, ".summary") == 0 &&
		strtoull(name + 24, NULL, 16) > discard->end_of_wal)
		remove_file(discard, path);
}

/* A snapshot is named for the start of the record at which it was taken. */
static void
visit_snapshot(Discard *discard, const char *path, const char *name)
{
	uint32 high;
	uint32 low;

	if (sscanf(name, "%X-%X.snap", &high, &low) == 2 &&
		((uint64) high << 32 | low) >= discard->end_of_wal)
		remove_file(discard, path);
}

static void
visit_slot(Discard *discard, const char *path, const char *name)
{
	char other[MAXPGPATH];
	SlotFile slot;
	XLogRecPtr position;
	bool is_logical;
	int fd;

	/* This leaves out the marker, and slots that are half made or dropped. */
	if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0')
		return;
	snprintf(other, sizeof(other), "%s/state", path);
	fd = open(other, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOTDIR)
		return;
	/* A crash in the middle of drop_slot() can leave the directory alone. */
	if (fd < 0 && errno == ENOENT && (discard->dry_run || rmdir(path) == 0))
		return;
	if (fd < 0 || read_at(fd, &slot, sizeof(slot), 0) != sizeof(slot))
		file_error("read file", other);
	close(fd);

	position = Max(slot.data.restart_lsn, slot.data.confirmed_flush);
	is_logical = OidIsValid(slot.data.database);
	if (!is_logical ? position <= discard->end_of_wal :
		discard->decoded == DECODED_NOTHING_LOST ?
					  slot.data.restart_lsn <= discard->end_of_wal && position <= discard->floor :
					  discard->decoded == DECODED_MAY_RETURN)
	{
		if (!is_logical || discard->decoded != DECODED_NOTHING_LOST)
			appendStringInfo(&discard->kept_slots, "%s\"%s\"", discard->kept_slots.len ? ", " : "",
							 name);
		return;
	}
	if (discard->dry_run)
	{
		printf("It would drop replication slot \"%s\".\n", name);
		return;
	}

	if (position > discard->end_of_wal)
		ereport(WARNING,
				errmsg("dropping replication slot \"%s\", which is at %X/%X, past the end of the WAL",
					   name, LSN_FORMAT_ARGS(position)),
				errhint("Rebuild the %s that used it.", is_logical ? "subscriber" : "standby"));
	else
		/* The file lags the subscriber, which resumes from its own position. */
		ereport(WARNING,
				errmsg("dropping replication slot \"%s\", whose subscriber may be past the end of the WAL",
					   name),
				errhint("Rebuild the subscriber that used it."));
	drop_slot(path);
}

/*
 * No new commit will be below "floor".  A dry run, which only pg_nvwal makes, prints what it would
 * do.  Returns the names of the slots that remain, for a message.
 */
char *
discard_beyond(XLogRecPtr end_of_wal, XLogRecPtr floor, Decoded decoded, bool dry_run)
{
	Discard discard = {.end_of_wal = end_of_wal,
					   .floor = floor,
					   .decoded = decoded,
					   .dry_run = dry_run};

	initStringInfo(&discard.kept_slots);
	sweep(&discard, XLOGDIR "/summaries", visit_summary);
	if (decoded != DECODED_MAY_RETURN)
		sweep(&discard, SNAPSHOTS, visit_snapshot);
	sweep(&discard, "pg_replslot", visit_slot);
	return discard.kept_slots.data;
}

/* Once no logical slot is left. */
void
discard_all_snapshots(void)
{
	sweep(&(Discard){0}, SNAPSHOTS, visit_snapshot);
}
