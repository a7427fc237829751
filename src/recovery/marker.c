/*-------------------------------------------------------------------------
 *
 * marker.c
 *	  The marker, which tells a data directory that it depends on a ring.
 *
 * It is a directory in pg_replslot with no "state" file.  Any PostgreSQL server
 * stops on that before redo, while backup tools leave pg_replslot out.  It comes
 * and goes by a rename from and to NAME.tmp, which core clears away at start.
 *
 * Beside the file "binding" it has empty files, whose names say what is optional:
 * which file the binding was when it was made, whether a standby fed the ring, and
 * what start the ring has reached.
 *
 * Paths are relative to the data directory, which is the working directory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "port/fileops.h"
#include "recovery/marker.h"
#include "recovery/note.h"
#include "ring/header.h"

#define TEMP_DIR MARKER_DIR ".tmp"
#define TEMP_FILE TEMP_DIR "/binding"
#define CASCADED "/cascaded"
#define REACHED "reached-"

StaticAssertDecl(sizeof(Marker) == 1096, "the marker is a stored format");

static pg_crc32c
marker_crc(const Marker *marker)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, marker, offsetof(Marker, crc));
	FIN_CRC32C(crc);
	return crc;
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

static void
create_empty(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, pg_file_create_mode);

	if (fd < 0)
		file_error("create file", path);
	close(fd);
}

/* A name for the binding's inode, which a move keeps and no copy does. */
static const char *
origin_path(const char *directory)
{
	static char path[MAXPGPATH];
	RingOwner binding;

	snprintf(path, sizeof(path), "%s/binding", directory);
	(void) ring_owner_of(path, &binding);
	snprintf(path, sizeof(path), "%s/origin-" UINT64_FORMAT "-" UINT64_FORMAT, directory,
			 binding.inode, binding.birth_time);
	return path;
}

static const char *
reached_path(char *path, const char *directory, XLogRecPtr lsn)
{
	snprintf(path, MAXPGPATH, "%s/" REACHED "%08X%08X", directory, LSN_FORMAT_ARGS(lsn));
	return path;
}

/* Durably bind the data directory to a ring.  "reached" is its start, or invalid. */
void
marker_create(const RingFile *ring, const Medium *medium, TimeLineID timeline, bool cascaded,
			  XLogRecPtr reached)
{
	Marker marker = {
		.magic = MARKER_MAGIC,
		.version = MARKER_VERSION,
		.nonce = ring->header.nonce,
		.filesystem_id = ring->filesystem_id,
		.medium = medium - media,
		.timeline = timeline,
	};
	char path[MAXPGPATH];
	int fd;

	read_boot_id(&marker);
	strlcpy(marker.ring_path, ring->path, sizeof(marker.ring_path));
	marker.crc = marker_crc(&marker);

	remove_temp();
	if (mkdir(TEMP_DIR, pg_dir_create_mode) != 0)
		file_error("create directory", TEMP_DIR);
	fd = open(TEMP_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, pg_file_create_mode);
	if (fd < 0)
		file_error("create file", TEMP_FILE);
	write_at(fd, TEMP_FILE, &marker, sizeof(marker), 0);
	sync_file(fd, TEMP_FILE);
	close(fd);
	create_empty(origin_path(TEMP_DIR));
	if (cascaded)
		create_empty(TEMP_DIR CASCADED);
	if (reached != InvalidXLogRecPtr)
		create_empty(reached_path(path, TEMP_DIR, reached));
	sync_directory(TEMP_DIR);
	rename_durably(TEMP_DIR, MARKER_DIR);
}

/* The start that the ring's file has durably had, or invalid.  A file with less is an old copy. */
XLogRecPtr
marker_reached(void)
{
	DIR *dir = opendir(MARKER_DIR);
	XLogRecPtr lsn = InvalidXLogRecPtr;
	struct dirent *de;

	while (dir != NULL && (de = readdir(dir)) != NULL)
		if (strncmp(de->d_name, REACHED, strlen(REACHED)) == 0)
			lsn = Max(lsn, strtou64(de->d_name + strlen(REACHED), NULL, 16));
	if (dir != NULL)
		closedir(dir);
	return lsn;
}

/* Raise that.  The old value stays true, so a failure does no harm. */
void
marker_advance(XLogRecPtr reached)
{
	XLogRecPtr before = marker_reached();
	char from[MAXPGPATH];
	char to[MAXPGPATH];

	if (before < reached &&
		rename(reached_path(from, MARKER_DIR, before), reached_path(to, MARKER_DIR, reached)) == 0)
		sync_directory(MARKER_DIR);
}

/*
 * Read the marker.  *marker is meaningful only with MARKER_OK.  One whose ring is noted as
 * spent was about to be removed, and counts as absent.
 */
MarkerCondition
marker_read(Marker *marker)
{
	int fd;
	ssize_t length;

	memset(marker, 0, sizeof(*marker));
	if (!path_exists(MARKER_DIR))
		return MARKER_ABSENT;
	fd = open(MARKER_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 && errno != ENOENT && errno != ENOTDIR)
		ereport(FATAL, errcode_for_file_access(),
				errmsg("could not open nvwal's marker \"%s\": %m", MARKER_FILE),
				errhint("Make it readable by the user that runs the server.  Do not delete it."));
	if (fd < 0)
		return path_exists(TEMP_DIR) ? MARKER_ABSENT : MARKER_DAMAGED;
	length = read_at(fd, marker, sizeof(*marker), 0);
	close(fd);

	if (marker->magic == MARKER_MAGIC && marker->version > MARKER_VERSION)
		return MARKER_NEWER;
	if (length != sizeof(*marker) || marker->magic != MARKER_MAGIC ||
		marker->version != MARKER_VERSION || marker->crc != marker_crc(marker) ||
		marker->medium >= media_count || marker->ring_path[0] != '/' ||
		marker->ring_path[sizeof(marker->ring_path) - 1] != '\0')
		return MARKER_DAMAGED;
	return note_is_spent(marker->nonce) ? MARKER_ABSENT : MARKER_OK;
}

/* Does another data directory's marker name this ring?  False if we cannot see. */
bool
marker_names(const char *data_directory, uint64 nonce)
{
	char *path = psprintf("%s/" MARKER_FILE, data_directory);
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	Marker marker = {0};

	pfree(path);
	if (fd < 0)
		return false;
	(void) read_at(fd, &marker, sizeof(marker), 0);
	close(fd);
	return marker.nonce == nonce;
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

bool
marker_is_cascaded(void)
{
	return access(MARKER_DIR CASCADED, F_OK) == 0;
}

/*
 * Overlayfs cannot rename a directory of a lower layer.  While we take the
 * marker apart, NAME.tmp beside it tells that from damage.
 */
static void
remove_in_place(void)
{
	if (mkdir(TEMP_DIR, pg_dir_create_mode) != 0 && errno != EEXIST)
		file_error("create directory", TEMP_DIR);
	sync_directory("pg_replslot");
	remove_directory(MARKER_DIR);
}

/* Durably remove the marker, also if someone else has deleted it unsynced. */
void
marker_remove(void)
{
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
