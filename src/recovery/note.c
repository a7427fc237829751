/*-------------------------------------------------------------------------
 *
 * note.c
 *	  Small files that record what became of a ring, and outlast its marker.
 *
 * Notes are files in pg_replslot.  Core passes over them, backups leave them out,
 * and a pg_rewind that does any work removes them.  A repair and a discard also have a guard
 * directory.  It is empty, and a server without nvwal stops on it, as it does on the marker.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "port/fileops.h"
#include "recovery/note.h"
#include "ring/header.h"

#define DIRECTORY "pg_replslot"
#define TEMP_FILE DIRECTORY "/NVWAL-note.new"

StaticAssertDecl(sizeof(Note) == 40, "a note is a stored format");

static const char *const paths[] = {
	[NOTE_REPAIR] = DIRECTORY "/NVWAL-repair",	 [NOTE_DISCARD] = DIRECTORY "/NVWAL-discard",
	[NOTE_APPLIED] = DIRECTORY "/NVWAL-applied", [NOTE_LOST] = DIRECTORY "/NVWAL-lost",
	[NOTE_WRITTEN] = DIRECTORY "/NVWAL-written",
};

static const char *const guard_dirs[lengthof(paths)] = {
	[NOTE_REPAIR] = REPAIR_GUARD_DIR,
	[NOTE_DISCARD] = DISCARD_GUARD_DIR,
};

static int
create_file(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, pg_file_create_mode);

	if (fd < 0)
		file_error("create file", path);
	return fd;
}

/* Durably write or replace a note. */
void
note_write(NoteKind kind, Note note)
{
	int fd = create_file(TEMP_FILE);

	note.magic = NOTE_MAGIC;
	note.version = NOTE_VERSION;
	note.crc = header_crc_of_bytes(&note, offsetof(Note, crc));
	write_at(fd, TEMP_FILE, &note, sizeof(note), 0);
	sync_file(fd, TEMP_FILE);
	close(fd);
	rename_durably(TEMP_FILE, paths[kind]);
	if (guard_dirs[kind] == NULL)
		return;
	if (mkdir(guard_dirs[kind], pg_dir_create_mode) != 0 && errno != EEXIST)
		file_error("create directory", guard_dirs[kind]);
	sync_directory(DIRECTORY);
}

/*
 * Read a note, or return zeros if there is none.
 *
 * If the note is damaged or of another version, or its guard directory is there without it, return
 * a substitute that assumes the worst.  It says that this node was the primary of "timeline", and
 * for a repair, that the commits may still be on a standby or an unmounted device.  It has no
 * end_of_wal, and only a repair's has a nonce, which is NOTE_WRITTEN's.  "timeline" has no other
 * use, so a caller can pass 0 if it has none to offer.
 */
Note
note_read(NoteKind kind, TimeLineID timeline)
{
	Note note = {0};
	int fd = open(paths[kind], O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 && errno != ENOENT)
		file_error("open file", paths[kind]);
	if (fd < 0 && !(guard_dirs[kind] != NULL && path_exists(guard_dirs[kind])))
		return note;
	if (fd >= 0)
	{
		(void) read_at(fd, &note, sizeof(note), 0);
		close(fd);
	}
	if (note.magic == NOTE_MAGIC && note.version == NOTE_VERSION &&
		note.crc == header_crc_of_bytes(&note, offsetof(Note, crc)))
		return note;

	note = (Note){.magic = NOTE_MAGIC, .timeline = timeline, .source = SOURCE_SELF};
	if (kind == NOTE_REPAIR)
	{
		note.nonce = note_read(NOTE_WRITTEN, 0).nonce;
		note.flags = NOTE_WAITED | NOTE_MAY_BE_HIDDEN;
	}
	return note;
}

static void
remove_if_there(const char *path)
{
	if (remove(path) == 0)
		sync_directory(DIRECTORY);
	else if (errno != ENOENT)
		file_error("remove", path);
}

/*
 * Is a repair or a discard pending, as shown by its guard directory?
 *
 * If so, MARKER_COPY does not stand in for a missing marker.  The copy is still kept, because an
 * offline backup leaves the guard directory out.
 */
bool
note_repair_or_discard_pending(void)
{
	return access(REPAIR_GUARD_DIR, F_OK) == 0 || access(DISCARD_GUARD_DIR, F_OK) == 0;
}

void
note_remove_marker_copy(void)
{
	if (unlink(MARKER_COPY) == 0)
		sync_directory("pg_wal");
	else if (errno != ENOENT)
		file_error("remove file", MARKER_COPY);
}

/* Durably remove a note, if it is there. */
void
note_remove(NoteKind kind)
{
	if (guard_dirs[kind] != NULL && path_exists(guard_dirs[kind]))
	{
		/*
		 * If this is the last of the marker and the guard directories, remove MARKER_COPY first.
		 * With no guard directory left, marker_read() would take the copy for a marker.
		 */
		if (!path_exists(MARKER_DIR) &&
			!(path_exists(REPAIR_GUARD_DIR) && path_exists(DISCARD_GUARD_DIR)))
			note_remove_marker_copy();
		remove_if_there(guard_dirs[kind]);
	}
	remove_if_there(paths[kind]);

	/* NOTE_WRITTEN is kept only for the length of a repair. */
	if (kind == NOTE_REPAIR)
		remove_if_there(paths[NOTE_WRITTEN]);
}

static const char *
spent_path(uint64 nonce)
{
	static char path[MAXPGPATH];

	snprintf(path, sizeof(path), DIRECTORY "/NVWAL-spent-" NONCE_FORMAT, NONCE_ARG(nonce));
	return path;
}

/*
 * Record that a ring is spent: nothing in it is needed, even if its file still holds WAL.
 *
 * Only the note's name counts.  So if the file cannot be created, as on a disk with no free inode,
 * we make a hard link to the marker's file instead.
 *
 * If that fails too, we only log it, so that the caller can still remove the marker.  At worst, a
 * later start finds the ring without a marker and refuses to go on, which loses nothing.
 */
void
note_mark_spent(uint64 nonce)
{
	int fd = open(spent_path(nonce), O_WRONLY | O_CREAT | O_CLOEXEC, pg_file_create_mode);

	if (fd >= 0 ? close(fd) == 0 : link(MARKER_FILE, spent_path(nonce)) == 0)
		sync_directory(DIRECTORY);
	else
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not create file \"%s\": %m", spent_path(nonce)));
}

bool
note_is_spent(uint64 nonce)
{
	return path_exists(spent_path(nonce));
}

void
note_forget_spent(uint64 nonce)
{
	remove_if_there(spent_path(nonce));
}
