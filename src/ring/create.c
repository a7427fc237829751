/*-------------------------------------------------------------------------
 *
 * create.c
 *	  Create a ring file, and map it for writing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "port/fileops.h"
#include "ring/create.h"
#include "ring/filesystem.h"
#include "ring/layout.h"

#define MAX_BAD_FILES 8

/* A signal can interrupt this, as on tmpfs. */
static bool
allocate(int fd, off_t length)
{
	do
		errno = posix_fallocate(fd, 0, length);
	while (errno == EINTR);
	return errno == 0;
}

/*
 * Give every byte of a new ring a written block.  A hole would be a SIGBUS on
 * a full filesystem, and an unwritten extent a journal commit on first use.
 * Writing also finds bad blocks, or clears them where the platform can.
 */
static bool
fill_file(int fd, const RingHeader *header)
{
	static const char zeros[4096];
	char first[sizeof(zeros)] = {0};
	off_t length = (off_t) (RING_DATA_OFFSET + header->size);

	/* The header goes first, so that a crash leaves a file we know as ours. */
	memcpy(first, header, sizeof(*header));
	if (!allocate(fd, sizeof(first)))
		return false;
	errno = ENOSPC;
	if (pwrite(fd, first, sizeof(first), 0) != sizeof(first))
		return false;
	if (!allocate(fd, length))
		return false;

	/* Small writes, or the page cache would use large folios. */
	errno = ENOSPC;
	for (off_t offset = sizeof(first); offset < length; offset += sizeof(zeros))
		if (pwrite(fd, zeros, sizeof(zeros), offset) != sizeof(zeros))
			return false;
	return fsync(fd) == 0;
}

/* Fill a new file and map it into "ring".  Returns false with errno set on failure. */
static bool
fill_and_map(int fd, const RingHeader *header, Ring *ring)
{
	ring->size = header->size;
	ring->length = RING_DATA_OFFSET + header->size;
	if (!fill_file(fd, header) || (ring->base = store_map(ring->store, fd, ring->length)) == NULL)
		return false;
	ring->data = ring->base + RING_DATA_OFFSET;
	return true;
}

/* One try.  A failure leaves errno set, and the file open but nameless. */
static bool
try_create(RingFile *file, Ring *ring)
{
	int saved_errno;

	file->fd = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (file->fd < 0)
		return false;
	if (flock(file->fd, LOCK_EX) == 0 && fill_and_map(file->fd, &file->header, ring))
		return true;
	saved_errno = errno;
	unlink(file->path);
	errno = saved_errno;
	return false;
}

/*
 * Create, lock and map an empty ring, by the store that "ring" names.  A failure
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
	file->header.crc = ring_header_crc(header);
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

/* Map a small ring that has no name, to measure it. */
void
ringfile_create_scratch(const char *directory, Ring *ring)
{
	RingHeader header = {.size = RING_MIN_SIZE};
	int fd = filesystem_scratch_file(directory);

	if (!fill_and_map(fd, &header, ring))
		file_error("map a file in", directory);
	close(fd);
}

void
ringfile_unmap(Ring *ring)
{
	munmap(ring->base, ring->length);
	ring->base = ring->data = NULL;
}
