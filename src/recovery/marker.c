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
 * which file the binding was when it was made, where the ring's device was mounted,
 * what start the ring has reached, and each MarkerFact.
 *
 * An offline backup leaves pg_replslot out too, but copies pg_wal.  So a copy of the
 * binding is there for as long as the marker is, and stands in for a missing one.  It ends
 * with what a discard has to know of those empty files.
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
#include "recovery/pending_notes.h"
#include "ring/header.h"

#define TEMP_DIR MARKER_DIR ".tmp"
#define TEMP_FILE TEMP_DIR "/binding"
#define TEMP_COPY "pg_wal/xlogtemp.nvwal" /* crash recovery removes it */
#define MOUNT "mount-"
#define REACHED "reached-"

StaticAssertDecl(sizeof(Marker) == 1096, "the marker is a stored format");

/* What follows the binding in its copy. */
typedef struct Facts
{
	uint32 mount_length;
	uint32 flags; /* a bit for each MarkerFact */
} Facts;

static const char *const fact_names[] = {
	[MARKER_CASCADED] = "cascaded",
	[MARKER_WAITED] = "waited-for-standbys",
	[MARKER_DECODES_DRAINED] = "decodes-drained-wal",
};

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

/* The number in the name of such a file, or 0. */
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

static void
write_binding(const char *path, const void *bytes, size_t count)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, pg_file_create_mode);

	if (fd < 0)
		file_error("create file", path);
	write_at(fd, path, bytes, count, 0);
	sync_file(fd, path);
	close(fd);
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
	Facts facts = {.mount_length = ring->mount_length, .flags = cascaded << MARKER_CASCADED};
	char copy[sizeof(marker) + sizeof(facts)];
	char path[MAXPGPATH];

	read_boot_id(&marker);
	strlcpy(marker.ring_path, ring->path, sizeof(marker.ring_path));
	marker.crc = stored_crc(&marker, offsetof(Marker, crc));

	remove_temp();
	if (mkdir(TEMP_DIR, pg_dir_create_mode) != 0)
		file_error("create directory", TEMP_DIR);
	write_binding(TEMP_FILE, &marker, sizeof(marker));
	create_empty(origin_path(TEMP_DIR));
	create_empty(number_path(path, TEMP_DIR, MOUNT, ring->mount_length));
	create_empty(fact_path(path, TEMP_DIR, MARKER_DECODES_DRAINED));
	if (cascaded)
		create_empty(fact_path(path, TEMP_DIR, MARKER_CASCADED));
	if (reached != InvalidXLogRecPtr)
		create_empty(number_path(path, TEMP_DIR, REACHED, reached));
	sync_directory(TEMP_DIR);
	rename_durably(TEMP_DIR, MARKER_DIR);

	memcpy(copy, &marker, sizeof(marker));
	memcpy(copy + sizeof(marker), &facts, sizeof(facts));
	write_binding(TEMP_COPY, copy, sizeof(copy));
	rename_durably(TEMP_COPY, MARKER_COPY);
}

/* All zeros if there is no copy. */
static Facts
read_copied_facts(void)
{
	int fd = open(MARKER_COPY, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	Facts facts = {0};

	if (fd < 0)
		return facts;
	(void) read_at(fd, &facts, sizeof(facts), sizeof(Marker));
	close(fd);
	return facts;
}

bool
marker_says(MarkerFact fact)
{
	char path[MAXPGPATH];

	if (marker_is_only_in_wal())
		return !note_has_sign() && (read_copied_facts().flags & 1 << fact) != 0;
	return access(fact_path(path, MARKER_DIR, fact), F_OK) == 0;
}

/* Durably add a fact.  Returns false if there is no room, or no marker. */
bool
marker_add(MarkerFact fact)
{
	Facts facts = read_copied_facts();
	char path[MAXPGPATH];
	bool is_copied;
	int fd = open(fact_path(path, MARKER_DIR, fact), O_WRONLY | O_CREAT | O_CLOEXEC,
				  pg_file_create_mode);

	if (fd < 0)
		return false;
	close(fd);
	sync_directory(MARKER_DIR);

	fd = open(MARKER_COPY, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT;
	facts.flags |= 1 << fact;
	is_copied = pwrite(fd, &facts, sizeof(facts), sizeof(Marker)) == sizeof(facts);
	sync_file(fd, MARKER_COPY);
	close(fd);
	return is_copied;
}

/* Is the ring's directory there, on a mount where it was?  A reboot takes one in memory away. */
bool
marker_device_is_there(const Marker *marker)
{
	uint64 length = marker_is_only_in_wal() ? read_copied_facts().mount_length : read_number(MOUNT);
	char path[MAXPGPATH];

	if (media[marker->medium].filesystems == FILESYSTEM_MEMORY)
		return true;
	path_parent(marker->ring_path, path);
	return access(path, F_OK) == 0 &&
		   (length == 0 || (size_t) filesystem_mount_length(path) >= length);
}

/* The start that the ring's file has durably had, or invalid.  A file with less is an old copy. */
XLogRecPtr
marker_reached(void)
{
	return read_number(REACHED);
}

/* Raise that.  The old value stays true, so a failure does no harm. */
void
marker_advance(XLogRecPtr reached)
{
	XLogRecPtr before = marker_reached();
	char from[MAXPGPATH];
	char to[MAXPGPATH];

	if (before < reached && rename(number_path(from, MARKER_DIR, REACHED, before),
								   number_path(to, MARKER_DIR, REACHED, reached)) == 0)
		sync_directory(MARKER_DIR);
}

static MarkerCondition
read_binding(const char *path, Marker *marker)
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
	if (length != sizeof(*marker) || marker->magic != MARKER_MAGIC ||
		marker->version != MARKER_VERSION ||
		marker->crc != stored_crc(marker, offsetof(Marker, crc)) || marker->medium >= media_count ||
		marker->ring_path[0] != '/' || marker->ring_path[sizeof(marker->ring_path) - 1] != '\0')
		return MARKER_DAMAGED;
	return MARKER_OK;
}

/*
 * Read the marker, or else its copy.  *marker is meaningful only with MARKER_OK.  One whose
 * ring is noted as spent was about to be removed, and counts as absent.
 */
MarkerCondition
marker_read(Marker *marker)
{
	MarkerCondition condition = read_binding(MARKER_FILE, marker);

	if (condition == MARKER_ABSENT && path_exists(MARKER_DIR) && !path_exists(TEMP_DIR))
		condition = MARKER_DAMAGED;
	if (condition == MARKER_ABSENT ? !note_has_sign() : condition == MARKER_DAMAGED)
	{
		MarkerCondition copy = read_binding(MARKER_COPY, marker);

		if (copy != MARKER_ABSENT)
			condition = copy;
	}
	return condition == MARKER_OK && note_is_spent(marker->nonce) ? MARKER_ABSENT : condition;
}

/* Is there anything of it, readable or not? */
bool
marker_exists(void)
{
	return path_exists(MARKER_DIR) || (path_exists(MARKER_COPY) && !note_has_sign());
}

/* Then nothing has kept a server without nvwal from running here. */
bool
marker_is_only_in_wal(void)
{
	return !path_exists(MARKER_DIR);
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
	if (!note_has_sign())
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
