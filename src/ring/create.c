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

#define MAX_BAD_FILES 8

/* One try.  A failure leaves errno set, and the file open but nameless. */
static bool
try_create(RingFile *file, Ring *ring)
{
	int saved_errno;

	file->fd = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (file->fd < 0)
		return false;
	if (flock(file->fd, LOCK_EX) == 0 &&
		ring->writer->open(ring, file->fd, file->path, &file->header))
		return true;
	saved_errno = errno;
	unlink(file->path);
	errno = saved_errno;
	return false;
}

/*
 * Create, lock and open an empty ring, for the writer that "ring" names.  A failure
 * leaves no file behind.
 */
void
ringfile_create(RingFile *file, const char *directory, const RingHeader *header, Ring *ring)
{
	int bad_files[MAX_BAD_FILES];
	int bad_count = 0;
	bool created;

	memset(file, 0, sizeof(*file));
	file->header = *header;
	file->header.magic = RING_MAGIC;
	file->header.version = ring->writer->format;
	file->header.crc = ring_header_crc(&file->header);
	file->has_header = true;
	snprintf(file->path, sizeof(file->path), "%s/" UINT64_FORMAT "-" NONCE_FORMAT RING_SUFFIX,
			 directory, header->system_identifier, NONCE_ARG(header->nonce));

	/* A file that hit a bad block stays open, so the next one gets other blocks. */
	while (!(created = try_create(file, ring)) && errno == EIO && file->fd >= 0 &&
		   bad_count < MAX_BAD_FILES)
	{
		bad_files[bad_count++] = file->fd;
		ereport(WARNING,
				errmsg("ring directory \"%s\" has a bad block; trying other blocks", directory),
				errhint(
					"\"ndctl list --media-errors\" shows the bad blocks of persistent memory."));
	}
	if (!created)
	{
		bool no_room = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;

		ereport(FATAL, errcode_for_file_access(),
				errmsg("could not create ring file \"%s\" of %d MB: %m", file->path,
					   (int) (header->size >> 20)),
				errhint("%s",
						no_room ?
							"Lower \"nvwal.size\" or free some space.  \"pg_nvwal list\" shows rings that were left behind." :
							"Check \"nvwal.directory\" and the device that it is on."));
	}
	while (bad_count > 0)
		close(bad_files[--bad_count]);
	sync_directory(directory);
}

/* Open a small ring that has no name, to measure it. */
void
ringfile_create_scratch(const char *directory, Ring *ring)
{
	RingHeader header = {.size = ring->size};
	int fd = filesystem_scratch_file(directory);

	if (!ring->writer->open(ring, fd, psprintf("/proc/self/fd/%d", fd), &header))
		file_error("make a ring in", directory);
	close(fd);
}
