/*-------------------------------------------------------------------------
 *
 * marker.c
 *	  The marker, which tells a data directory that it depends on a ring.
 *
 * It is a directory in pg_replslot with no "state" file.  A server without nvwal stops on that
 * before redo, while backup tools leave pg_replslot out.  It comes and goes by a rename from and
 * to NAME.tmp, which core clears away at start.  Where overlayfs refuses that rename, it is
 * removed in place.
 *
 * Its file "binding" names the ring, and says where that was made.  Its file "written" says how
 * far the ring has been written.  The other files are empty, and only their names count.
 * "origin-*" gives the inode that "binding" was created with, "reached-*" gives how far a block
 * ring's start position has advanced, and there is a file for each MarkerFact that is true.
 *
 * An offline backup leaves pg_replslot out too, but copies pg_wal.  So a copy of "binding" is
 * there for as long as the marker is, and stands in for a missing one unless a repair or a discard
 * is pending.  It has a flag for each MarkerFact but MARKER_DECODES_DRAINED, and also says how far
 * the ring has been written.
 *
 * Paths are relative to the data directory, which is the working directory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "port/fileops.h"
#include "port/sysfs.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "ring/header.h"

#define TEMP_DIR MARKER_DIR ".tmp"
#define TEMP_FILE TEMP_DIR "/binding"
#define TEMP_COPY "pg_wal/xlogtemp.nvwal" /* crash recovery removes it */
#define WRITTEN "/written"
#define REACHED "reached-"

StaticAssertDecl(sizeof(Marker) == 1096, "the marker is a stored format");

/* When and where the ring came into use. */
typedef struct Circumstances
{
	RingPlace place;
	uint64 marked_at; /* in nanoseconds since 1970 */
	uint32 unused;
	pg_crc32c crc; /* of all that precedes it */
} Circumstances;

/* The file "binding", and its copy.  Those of release 1.2 end before the circumstances. */
typedef struct MarkerFile
{
	Marker marker;
	uint32 unused;
	uint32 facts; /* in the copy, a bit for each MarkerFact */
	Circumstances circumstances;
} MarkerFile;

/* The file "written". */
typedef struct Written
{
	uint64 nonce;
	XLogRecPtr upto;
	uint32 unused;
	pg_crc32c crc; /* of all that precedes it */
} Written;

/* The copy in pg_wal.  It ends after the MarkerFile until the ring has been written. */
typedef struct CopyFile
{
	MarkerFile contents;
	Written written;
} CopyFile;

StaticAssertDecl(sizeof(MarkerFile) == 1160 && sizeof(Written) == 24, "these are stored formats");

static const char *const fact_names[] = {
	[MARKER_CASCADED] = "cascaded",
	[MARKER_WAITED] = "waited-for-standbys",
	[MARKER_DECODES_DRAINED] = "decodes-drained-wal",
	[MARKER_UNPATCHED] = "no-core-hook",
};

static bool
is_valid(const Marker *marker)
{
	return marker->magic == MARKER_MAGIC && marker->version == MARKER_VERSION &&
		   marker->crc == header_crc_of_bytes(marker, offsetof(Marker, crc)) &&
		   marker->medium < media_count && marker->ring_path[0] == '/' &&
		   marker->ring_path[sizeof(marker->ring_path) - 1] == '\0';
}

/* Fill in the boot id, or leave it alone where /proc is hidden. */
static void
read_boot_id(Marker *marker)
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	(void) read_at(fd, marker->boot_id, sizeof(marker->boot_id), 0);
	close(fd);
}

/* In the usual case this needs no palloc, as a critical section requires. */
static void
remove_directory(const char *path)
{
	DIR *dir = opendir(path);
	struct dirent *de;

	while (dir != NULL && (de = readdir(dir)) != NULL)
		(void) unlinkat(dirfd(dir), de->d_name, 0);
	if (dir != NULL)
		closedir(dir);
	if (remove(path) != 0)
		remove_tree(path);
}

static void
remove_temp(void)
{
	(void) unlink(TEMP_FILE);
	remove_directory(TEMP_DIR);
}

static bool
create_empty(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, pg_file_create_mode);

	return fd >= 0 && close(fd) == 0;
}

/*
 * The path of the "origin-*" file that matches the present inode and birth time of "binding", in a
 * static buffer.  Moving the marker within a filesystem keeps those, and copying its files does
 * not.
 */
static const char *
origin_path(const char *directory)
{
	static char path[MAXPGPATH];
	PathIdentity contents;

	snprintf(path, sizeof(path), "%s/binding", directory);
	(void) header_identify_file(path, &contents);
	snprintf(path, sizeof(path), "%s/origin-" UINT64_FORMAT "-" UINT64_FORMAT, directory,
			 contents.inode, contents.birth_time);
	return path;
}

static const char *
fact_path(char *path, const char *directory, MarkerFact fact)
{
	snprintf(path, MAXPGPATH, "%s/%s", directory, fact_names[fact]);
	return path;
}

static const char *
number_path(char *path, const char *directory, const char *prefix, uint64 number)
{
	snprintf(path, MAXPGPATH, "%s/%s%08X%08X", directory, prefix, (uint32) (number >> 32),
			 (uint32) number);
	return path;
}

/* The highest number among the marker's files that number_path() named with "prefix", or 0. */
static uint64
read_number(const char *prefix)
{
	DIR *dir = opendir(MARKER_DIR);
	uint64 number = 0;
	struct dirent *de;

	while (dir != NULL && (de = readdir(dir)) != NULL)
		if (strncmp(de->d_name, prefix, strlen(prefix)) == 0)
			number = Max(number, strtou64(de->d_name + strlen(prefix), NULL, 16));
	if (dir != NULL)
		closedir(dir);
	return number;
}

/* Returns false with errno set on failure. */
static bool
write_new_file(const char *path, const void *bytes, size_t count)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, pg_file_create_mode);
	bool is_written;

	if (fd < 0)
		return false;
	errno = ENOSPC; /* what a short write means */
	is_written = pwrite(fd, bytes, count, 0) == (ssize_t) count && fsync(fd) == 0;
	return close(fd) == 0 && is_written;
}

/* Fills with zeros what the file does not have. */
static void
read_file(const char *path, void *bytes, size_t count)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	memset(bytes, 0, count);
	if (fd < 0)
		return;
	(void) read_at(fd, bytes, count, 0);
	close(fd);
}

static bool
write_marker(const MarkerFile *contents, XLogRecPtr reached)
{
	static const Written nothing;
	char path[MAXPGPATH];

	if (mkdir(TEMP_DIR, pg_dir_create_mode) != 0 ||
		!write_new_file(TEMP_FILE, contents, sizeof(*contents)) ||
		!write_new_file(TEMP_DIR WRITTEN, &nothing, sizeof(nothing)) ||
		!create_empty(origin_path(TEMP_DIR)) ||
		!create_empty(fact_path(path, TEMP_DIR, MARKER_DECODES_DRAINED)) ||
		(contents->facts & 1 << MARKER_CASCADED &&
		 !create_empty(fact_path(path, TEMP_DIR, MARKER_CASCADED))) ||
		(contents->facts & 1 << MARKER_UNPATCHED &&
		 !create_empty(fact_path(path, TEMP_DIR, MARKER_UNPATCHED))) ||
		(reached != InvalidXLogRecPtr &&
		 !create_empty(number_path(path, TEMP_DIR, REACHED, reached))))
		return false;
	sync_directory(TEMP_DIR);
	if (rename(TEMP_DIR, MARKER_DIR) != 0)
		return false;
	sync_directory("pg_replslot");

	if (!write_new_file(TEMP_COPY, contents, sizeof(*contents)) ||
		rename(TEMP_COPY, MARKER_COPY) != 0)
		return false;
	sync_directory("pg_wal");
	return true;
}

/*
 * Durably create the marker for a ring.  "reached" is the first value for marker_ring_start(), or
 * invalid if the ring's format does not use that.  On failure, as on a full disk, this leaves no
 * marker, and returns false with errno set.
 */
bool
marker_create(const RingFile *ring, const Medium *medium, TimeLineID timeline, bool cascaded,
			  XLogRecPtr reached)
{
	MarkerFile contents = {
		.marker = {.magic = MARKER_MAGIC,
				   .version = MARKER_VERSION,
				   .nonce = ring->header.nonce,
				   .filesystem_id = ring->place.filesystem_id,
				   .medium = medium - media,
				   .timeline = timeline},
		.facts = cascaded << MARKER_CASCADED | ring->is_unpatched << MARKER_UNPATCHED,
		.circumstances = {.place = ring->place},
	};
	struct timespec now;
	int failure;

	read_boot_id(&contents.marker);
	strlcpy(contents.marker.ring_path, ring->path, sizeof(contents.marker.ring_path));
	contents.marker.crc = header_crc_of_bytes(&contents.marker, offsetof(Marker, crc));
	clock_gettime(CLOCK_REALTIME, &now);
	contents.circumstances.marked_at = now.tv_sec * UINT64CONST(1000000000) + now.tv_nsec;
	contents.circumstances.crc = header_crc_of_bytes(&contents.circumstances,
													 offsetof(Circumstances, crc));

	remove_temp();
	if (write_marker(&contents, reached))
		return true;
	failure = errno;
	(void) unlink(TEMP_COPY);
	marker_remove();
	errno = failure;
	return false;
}

/*
 * Does the marker record this fact?  If the marker is missing, ask its copy, unless a repair or a
 * discard is pending.
 */
bool
marker_says(MarkerFact fact)
{
	char path[MAXPGPATH];
	MarkerFile copy;

	if (!marker_dir_is_missing())
		return access(fact_path(path, MARKER_DIR, fact), F_OK) == 0;
	read_file(MARKER_COPY, &copy, sizeof(copy));
	return !note_repair_or_discard_pending() && (copy.facts & 1 << fact) != 0;
}

/* Durably add a fact.  Returns false if there is no room, or no marker. */
bool
marker_add(MarkerFact fact)
{
	char path[MAXPGPATH];
	MarkerFile copy;
	bool is_copied;
	int fd;

	if (!create_empty(fact_path(path, MARKER_DIR, fact)))
		return false;
	sync_directory(MARKER_DIR);

	fd = open(MARKER_COPY, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT;
	read_file(MARKER_COPY, &copy, sizeof(copy));
	copy.facts |= 1 << fact;
	is_copied = pwrite(fd, &copy.facts, sizeof(copy.facts), offsetof(MarkerFile, facts)) ==
				sizeof(copy.facts);
	sync_file(fd, MARKER_COPY);
	close(fd);
	return is_copied;
}

/*
 * Read the marker's whole file, or else its copy, which outlasts the marker during a repair.
 * Returns zeros unless one of them has its circumstances.
 */
static MarkerFile
read_whole_marker_file(void)
{
	static const char *const paths[] = {MARKER_FILE, MARKER_COPY};
	MarkerFile file;

	for (size_t i = 0; i < lengthof(paths); i++)
	{
		read_file(paths[i], &file, sizeof(file));
		if (is_valid(&file.marker) &&
			file.circumstances.crc ==
				header_crc_of_bytes(&file.circumstances, offsetof(Circumstances, crc)))
			return file;
	}
	return (MarkerFile){0};
}

/* The ring was not found.  Is it certainly gone?  The arguments go to place_proves_ring_gone(). */
bool
marker_ring_is_gone(bool changed_by_us, const char **finding)
{
	MarkerFile file = read_whole_marker_file();
	char directory[MAXPGPATH];
	bool is_gone;

	path_parent(file.marker.ring_path, directory);
	is_gone = place_proves_ring_gone(&file.circumstances.place, directory,
									 file.circumstances.marked_at, changed_by_us, finding);

	/*
	 * Look for the file last, as its device may have just been mounted.  Also, during a repair, a
	 * search misses a ring that is not ours to read, or not in nvwal.directory.
	 */
	if (access(file.marker.ring_path, F_OK) == 0 || errno != ENOENT)
	{
		*finding = psprintf("Its file \"%s\" may be there again.", file.marker.ring_path);
		return false;
	}
	return is_gone;
}

/*
 * Persistent memory counts the power failures in which it could not save what it had reported as
 * durable.  If the marker's ring may have been through one, return a sentence on that, else NULL.
 */
const char *
marker_find_unsafe_shutdown(uint64 nonce)
{
	MarkerFile file = read_whole_marker_file();
	const RingPlace *then = &file.circumstances.place;
	char directory[MAXPGPATH];
	RingPlace now;

	if (then->inode == 0 || file.marker.nonce != nonce ||
		then->unsafe_shutdowns == SHUTDOWNS_NOT_COUNTED)
		return NULL;
	path_parent(file.marker.ring_path, directory);
	now = place_describe(directory);
	if (!place_is_same(then, &now) || now.unsafe_shutdowns == then->unsafe_shutdowns)
		return NULL;
	if (now.unsafe_shutdowns == SHUTDOWNS_NOT_COUNTED)
		return "Its persistent memory's count of unsafe shutdowns can no longer be read from sysfs.";
	return psprintf("Its persistent memory has had an unsafe shutdown: the count went from " INT64_FORMAT
					" to " INT64_FORMAT ".",
					then->unsafe_shutdowns, now.unsafe_shutdowns);
}

/*
 * Open the files for marker_record_written().  The caller can then write without a lock: if the
 * marker is replaced meanwhile, the write goes to the old files.
 */
WrittenFiles
marker_open_written(void)
{
	return (WrittenFiles){.in_marker = open(MARKER_DIR WRITTEN, O_WRONLY | O_CLOEXEC),
						  .in_copy = open(MARKER_COPY, O_WRONLY | O_CLOEXEC)};
}

/*
 * Record that the ring's file has the WAL up to here, and close the files.  This overwrites one
 * sector of each, so that it needs no commit of the filesystem's journal.  The old value stays
 * true, so a failure does no harm.  The copy is only for backups, and is left to the kernel to
 * sync.
 */
void
marker_record_written(WrittenFiles files, uint64 nonce, XLogRecPtr upto)
{
	Written written = {.nonce = nonce, .upto = upto};

	written.crc = header_crc_of_bytes(&written, offsetof(Written, crc));
	if (pwrite(files.in_copy, &written, sizeof(written), offsetof(CopyFile, written)) < 0)
		elog(DEBUG1, "could not write to file \"%s\": %m", MARKER_COPY);
	if (pwrite(files.in_marker, &written, sizeof(written), 0) == sizeof(written))
		(void) fdatasync(files.in_marker);
	if (files.in_marker >= 0)
		close(files.in_marker);
	if (files.in_copy >= 0)
		close(files.in_copy);
}

/*
 * How far the ring with this nonce is known to have been written, or invalid.  A ring file that
 * ends before this position is an old copy.  During a repair, NOTE_WRITTEN has the value.
 */
XLogRecPtr
marker_ring_end(uint64 nonce)
{
	Note kept = note_read(NOTE_WRITTEN, 0);
	CopyFile copy;
	Written written;

	if (kept.nonce == nonce)
		return kept.end_of_wal;
	read_file(MARKER_DIR WRITTEN, &written, sizeof(written));
	if (marker_dir_is_missing())
	{
		read_file(MARKER_COPY, &copy, sizeof(copy));
		written = copy.written;
	}
	return written.nonce == nonce &&
				   written.crc == header_crc_of_bytes(&written, offsetof(Written, crc)) ?
			   written.upto :
			   InvalidXLogRecPtr;
}

/*
 * The latest start position that is known to be durable in the ring's file, or invalid.  A ring
 * file that starts before this position is an old copy.
 */
XLogRecPtr
marker_ring_start(void)
{
	return read_number(REACHED);
}

/* Raise marker_ring_start().  The old value stays true, so a failure does no harm. */
void
marker_advance(XLogRecPtr reached)
{
	XLogRecPtr before = marker_ring_start();
	char from[MAXPGPATH];
	char to[MAXPGPATH];

	if (before < reached && rename(number_path(from, MARKER_DIR, REACHED, before),
								   number_path(to, MARKER_DIR, REACHED, reached)) == 0)
		sync_directory(MARKER_DIR);
}

static MarkerCondition
read_marker_file(const char *path, Marker *marker)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	ssize_t length;

	memset(marker, 0, sizeof(*marker));
	if (fd < 0 && errno != ENOENT && errno != ENOTDIR)
		ereport(FATAL, errcode_for_file_access(),
				errmsg("could not open nvwal's marker \"%s\": %m", path),
				errhint("Make it readable by the user that runs the server.  Do not delete it."));
	if (fd < 0)
		return MARKER_ABSENT;
	length = read_at(fd, marker, sizeof(*marker), 0);
	close(fd);

	if (marker->magic == MARKER_MAGIC && marker->version > MARKER_VERSION)
		return MARKER_NEWER;
	return length == sizeof(*marker) && is_valid(marker) ? MARKER_OK : MARKER_DAMAGED;
}

/*
 * Read the marker.  If it is damaged, read its copy instead.  Do the same if it is missing, unless
 * a repair or a discard is pending.  *marker is meaningful only with MARKER_OK.
 *
 * A marker whose ring is noted as spent was about to be removed, and counts as absent.
 */
MarkerCondition
marker_read(Marker *marker)
{
	MarkerCondition condition = read_marker_file(MARKER_FILE, marker);

	/* A marker without "binding" is damaged, unless remove_in_place() was cut short. */
	if (condition == MARKER_ABSENT && path_exists(MARKER_DIR) && !path_exists(TEMP_DIR))
		condition = MARKER_DAMAGED;
	if (condition == MARKER_ABSENT ? !note_repair_or_discard_pending() :
									 condition == MARKER_DAMAGED)
	{
		MarkerCondition copy = read_marker_file(MARKER_COPY, marker);

		if (copy != MARKER_ABSENT)
			condition = copy;
	}
	return condition == MARKER_OK && note_is_spent(marker->nonce) ? MARKER_ABSENT : condition;
}

/* Is there a marker, readable or not? */
bool
marker_exists(void)
{
	return path_exists(MARKER_DIR) ||
		   (path_exists(MARKER_COPY) && !note_repair_or_discard_pending());
}

/*
 * Is the marker missing from pg_replslot?  Then a server without nvwal may have run here.  This
 * does not check that the copy in pg_wal exists.
 */
bool
marker_dir_is_missing(void)
{
	return !path_exists(MARKER_DIR);
}

/* Does the marker in "data_directory" name this ring?  False if it cannot be read. */
bool
marker_names(const char *data_directory, uint64 nonce)
{
	char *path = psprintf("%s/" MARKER_FILE, data_directory);
	Marker marker;

	read_file(path, &marker, sizeof(marker));
	pfree(path);
	return marker.magic != 0 && marker.nonce == nonce;
}

/* Has the machine stayed up since the marker was made? */
bool
marker_from_this_boot(const Marker *marker)
{
	Marker now = {0};

	read_boot_id(&now);
	return memcmp(now.boot_id, marker->boot_id, sizeof(now.boot_id)) == 0;
}

/* Was the marker made right here, and not copied here with a backup? */
bool
marker_is_original(void)
{
	return access(origin_path(MARKER_DIR), F_OK) == 0;
}

/*
 * Remove the marker without renaming it, because overlayfs cannot rename a directory of a lower
 * layer.  Create TEMP_DIR first, so that after a crash marker_read() does not take a half-removed
 * marker for a damaged one.
 */
static void
remove_in_place(void)
{
	if (mkdir(TEMP_DIR, pg_dir_create_mode) != 0 && errno != EEXIST)
		file_error("create directory", TEMP_DIR);
	sync_directory("pg_replslot");
	remove_directory(MARKER_DIR);
}

/*
 * Durably remove the marker, and its copy unless a repair or a discard is pending.  If someone else
 * has deleted the marker already, this makes that deletion durable.
 */
void
marker_remove(void)
{
	if (!note_repair_or_discard_pending())
		note_remove_marker_copy();
	if (access(MARKER_FILE, F_OK) != 0)
		remove_directory(MARKER_DIR);
	else
		remove_temp();
	if (rename(MARKER_DIR, TEMP_DIR) != 0 && errno != ENOENT)
	{
		if (errno != EXDEV)
			file_error("rename", MARKER_DIR);
		remove_in_place();
	}
	sync_directory("pg_replslot");
	remove_temp();
}
