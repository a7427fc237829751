/*-------------------------------------------------------------------------
 *
 * marker.c
 *	  The marker, which tells a data directory that it depends on a ring.
 *
 * It is a directory in pg_replslot with no "state" file.  Any PostgreSQL server
 * stops on that before redo, while backup tools leave pg_replslot out.  It comes
 * and goes by a rename from and to NAME.tmp, which core clears away at start.
 *
 * Paths are relative to the data directory, which is the working directory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "port/fileops.h"
#include "recovery/marker.h"

#define TEMP_DIR MARKER_DIR ".tmp"
#define TEMP_FILE TEMP_DIR "/binding"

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

/* In the usual case this allocates nothing, as a critical section requires. */
static void
remove_temp(void)
{
	(void) unlink(TEMP_FILE);
	if (remove(TEMP_DIR) != 0)
		remove_tree(TEMP_DIR);
}

/* Durably bind the data directory to a ring. */
void
marker_create(const char *ring_path, uint64 nonce, const Medium *medium, TimeLineID timeline,
			  bool cascaded)
{
	Marker marker = {
		.magic = MARKER_MAGIC,
		.version = MARKER_VERSION,
		.nonce = nonce,
		.filesystem_id = filesystem_id(ring_path),
		.medium = medium - media,
		.timeline = timeline,
	};
	int fd;

	read_boot_id(&marker);
	strlcpy(marker.ring_path, ring_path, sizeof(marker.ring_path));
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
	sync_directory(TEMP_DIR);
	rename_durably(TEMP_DIR, MARKER_DIR);
}

/* Read the marker.  *marker is meaningful only with MARKER_OK. */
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
		return MARKER_DAMAGED;
	length = read_at(fd, marker, sizeof(*marker), 0);
	close(fd);

	if (marker->magic == MARKER_MAGIC && marker->version > MARKER_VERSION)
		return MARKER_NEWER;
	if (length != sizeof(*marker) || marker->magic != MARKER_MAGIC ||
		marker->version != MARKER_VERSION || marker->crc != marker_crc(marker) ||
		marker->medium >= media_count || marker->ring_path[0] != '/' ||
		marker->ring_path[sizeof(marker->ring_path) - 1] != '\0')
		return MARKER_DAMAGED;
	return MARKER_OK;
}

/* Has the machine stayed up since the marker was made? */
bool
marker_from_this_boot(const Marker *marker)
{
	Marker now = {0};

	read_boot_id(&now);
	return memcmp(now.boot_id, marker->boot_id, sizeof(now.boot_id)) == 0;
}

/* Durably remove the marker, also if someone else has deleted it unsynced. */
void
marker_remove(void)
{
	remove_temp();
	if (rename(MARKER_DIR, TEMP_DIR) != 0 && errno != ENOENT)
		file_error("rename", MARKER_DIR);
	sync_directory("pg_replslot");
	remove_temp();
}
