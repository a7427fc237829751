/*-------------------------------------------------------------------------
 *
 * create.c
 *	  Create a ring file, and open it for writing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "port/fileops.h"
#include "ring/create.h"
#include "ring/filesystem.h"

/* How many times to try again with a new file after an I/O error. */
#define MAX_BAD_FILES 8

/*
 * Create the file and lock it.  Until we have the lock, another server's start may remove it as
 * half-made, and we then create it again.  Returns false with errno set on failure.
 */
static bool
open_locked(RingFile *file)
{
	struct stat st = {0};

	while (st.st_nlink == 0)
	{
		if (file->fd >= 0)
			close(file->fd);
		file->fd = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
		if (file->fd < 0 || flock(file->fd, LOCK_EX) != 0 || fstat(file->fd, &st) != 0)
			return false;
	}
	return true;
}

/*
 * Have the writer format and open the file.  It gets a descriptor of its own, because a mapping
 * of the locked one would keep the lock for as long as it existed.
 */
static bool
open_writer(const RingFile *file, Ring *ring)
{
	const int fd = open(file->path, O_RDWR | O_CLOEXEC);
	const bool is_open = fd >= 0 && ring->writer->open(ring, fd, file->path, &file->header);

	close_keeping_errno(fd);
	return is_open;
}

/*
 * Sync the parent of the ring's directory, because we may have just created that directory, and it
 * must survive a power cut.  Skip this if the directory is a mount point, or if we may not read
 * the parent.  In either case we take the directory to be someone else's work.
 */
static bool
sync_directory_name(const RingFile *file)
{
	RingFile directory;

	path_parent(file->path, directory.path);
	return filesystem_mount_length(directory.path) == (int) strlen(directory.path) ||
		   ringfile_sync_name(&directory) || errno == EACCES;
}

/*
 * Make one attempt to create the ring.  On failure, return false with errno set.  The file is
 * then unlinked, but left open if it was created.
 */
static bool
try_create(RingFile *file, Ring *ring)
{
	bool is_open;
	int saved_errno;

	file->fd = -1;
	is_open = open_locked(file) && open_writer(file, ring);
	if (is_open && (!file->is_unpatched || ringfile_stamp_unpatched(file)) &&
		ringfile_sync_name(file) && sync_directory_name(file))
		return true;
	saved_errno = errno;
	if (is_open)
		ring->writer->close(ring);
	if (file->fd >= 0)
		unlink(file->path);
	errno = saved_errno;
	return false;
}

/*
 * Create, lock and open an empty ring, for the writer that "ring" names.  A failure is an
 * ERROR, and leaves nothing open and no file behind.
 */
void
create_ring_file(RingFile *file, const char *directory, const RingHeader *header, Ring *ring,
				 bool is_unpatched)
{
	int bad_files[MAX_BAD_FILES];
	int bad_count = 0;
	bool created;
	int failure;

	memset(file, 0, sizeof(*file));
	file->header = *header;
	file->header.magic = RING_MAGIC;
	file->header.version = ring->writer->format;
	file->header.crc = header_compute_crc(&file->header);
	file->has_header = true;
	file->is_unpatched = is_unpatched;
	file->place = place_describe(directory);
	snprintf(file->path, sizeof(file->path), "%s/" UINT64_FORMAT "-" NONCE_FORMAT RING_SUFFIX,
			 directory, header->system_identifier, NONCE_ARG(header->nonce));

	/* A file that hit a bad block stays open, so the next one gets other blocks. */
	while (!(created = try_create(file, ring)) && errno == EIO && file->fd >= 0 &&
		   bad_count < MAX_BAD_FILES)
		bad_files[bad_count++] = file->fd;
	failure = errno;
	for (int i = 0; i < bad_count; i++)
		close(bad_files[i]);
	if (!created)
	{
		ringfile_close(file);
		errno = failure;
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not create ring file \"%s\" of %d MB: %m", file->path,
					   (int) (header->size >> 20)),
				errhint("%s",
						failure == ENOSPC || failure == EDQUOT || failure == EFBIG ?
							"Lower \"nvwal.size\" or free some space.  \"pg_nvwal list\" shows rings that were left behind." :
							"Check \"nvwal.directory\" and the device that it is on."));
	}
	if (bad_count > 0)
		ereport(WARNING,
				errmsg("ring directory \"%s\" gave an I/O error, so the ring was made of other blocks",
					   directory),
				errhint("%s",
						ring->store == STORE_DAX ?
							"\"ndctl list --media-errors\" shows the bad blocks of persistent memory." :
							"Check its device, and the kernel's log."));
}

/* Open a small, unlinked ring for measurements.  It lasts until the returned fd is closed. */
int
create_scratch_ring(const char *directory, Ring *ring)
{
	RingHeader header = {.size = RING_MIN_SIZE};
	int fd = filesystem_scratch_file(directory);

	if (!ring->writer->open(ring, fd, psprintf("/proc/self/fd/%d", fd), &header))
		file_error("make a ring in", directory);
	return fd;
}
