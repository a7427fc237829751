/*-------------------------------------------------------------------------
 *
 * copy_wal.c
 *	  Copy the WAL of a ring into the segment files.
 *
 * We copy the ranges that the ring says it holds, but nothing before the redo pointer.  Page
 * headers cannot show which pages those are: segment padding has no headers, and a reused page
 * keeps its old header for a while.
 *
 * A crash at any point is harmless, since doing it again gives the same files.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "common/file_perm.h"
#include "port/fileops.h"
#include "recovery/recovery.h"
#include "ring/contents.h"

/* Crash recovery removes files with this prefix. */
#define TEMP_SEGMENT XLOGDIR "/xlogtemp.nvwal"

#define CHUNK_SIZE ((size_t) 256 * 1024)

/* Give a segment its name only when it has its full size. */
static void
create_segment(const char *path, uint32 size, char *chunk)
{
	int fd = open(TEMP_SEGMENT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, pg_file_create_mode);

	if (fd < 0)
		file_error("create file", TEMP_SEGMENT);
	memset(chunk, 0, CHUNK_SIZE);
	for (off_t offset = 0; offset < size; offset += CHUNK_SIZE)
		write_at(fd, TEMP_SEGMENT, chunk, CHUNK_SIZE, offset);
	sync_file(fd, TEMP_SEGMENT);
	close(fd);
	rename_durably(TEMP_SEGMENT, path);
}

static void
read_ring(RingFile *ring, XLogRecPtr lsn, char *buf, size_t count)
{
	if (!contents_overlay(ring, lsn, buf, count))
		ereport(FATAL, errcode(ERRCODE_IO_ERROR),
				errmsg("could not read ring file \"%s\"", ring->path),
				errdetail_internal("%s", ring->problem));
}

/*
 * The ring ends in mid-page.  Zero the rest of that page in the segment file, if necessary.
 *
 * If the file does not have the ring's part of the page yet, the rest may hold old records from a
 * recycled segment, which must not follow ours.  If the file does have it, the rest may be later
 * WAL, which stays.
 */
static void
clear_after_end(RingFile *ring, XLogRecPtr range_start, int fd, const char *path, char *chunk)
{
	XLogRecPtr page = ring->end - ring->end % XLOG_BLCKSZ;
	XLogRecPtr from = Max(page, range_start);
	size_t count = ring->end - from;
	off_t offset = (off_t) (from % ring->header.segment_size);
	char *in_file = chunk + XLOG_BLCKSZ;

	read_ring(ring, from, chunk, count);
	if ((size_t) read_at(fd, in_file, count, offset) == count && memcmp(chunk, in_file, count) == 0)
		return;

	/*
	 * Sync the zeros before the caller copies the ring's part of the page.  If only that copy
	 * survived a crash, the comparison above would succeed next time, and the old records would
	 * stay.
	 */
	memset(chunk, 0, XLOG_BLCKSZ);
	write_at(fd, path, chunk, page + XLOG_BLCKSZ - ring->end, offset + (off_t) count);
	sync_file(fd, path);
}

/* Ask for a complete segment to be archived, unless it has been. */
static void
notify_archiver(const char *name)
{
	char path[MAXPGPATH];
	int fd;

	StatusFilePath(path, name, ".done");
	if (path_exists(path))
		return;

	/* A restore may lack this directory, and the server makes it only later. */
	if (!path_exists(XLOGDIR "/archive_status"))
	{
		if (mkdir(XLOGDIR "/archive_status", pg_dir_create_mode) != 0)
			file_error("create directory", XLOGDIR "/archive_status");
		sync_directory(XLOGDIR);
	}
	StatusFilePath(path, name, ".ready");
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, pg_file_create_mode);
	if (fd < 0)
		file_error("create file", path);
	close(fd);
	sync_directory(XLOGDIR "/archive_status");
}

/* Copy [from, upto), which lies within one segment. */
static void
copy_segment(RingFile *ring, XLogRecPtr from, XLogRecPtr upto, bool archiving, char *chunk)
{
	uint32 size = ring->header.segment_size;
	char name[MAXFNAMELEN];
	char path[MAXPGPATH];
	int fd;

	XLogFileName(name, ring->header.timeline, from / size, (int) size);
	snprintf(path, sizeof(path), XLOGDIR "/%s", name);
	if (!path_exists(path))
		create_segment(path, size, chunk);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		file_error("open file", path);

	if (upto == ring->end && upto % XLOG_BLCKSZ != 0)
		clear_after_end(ring, from, fd, path, chunk);
	for (XLogRecPtr lsn = from; lsn < upto; lsn += CHUNK_SIZE)
	{
		size_t count = Min(CHUNK_SIZE, upto - lsn);

		read_ring(ring, lsn, chunk, count);
		write_at(fd, path, chunk, count, (off_t) (lsn % size));
	}
	sync_file(fd, path);
	close(fd);

	if (archiving && upto % size == 0)
		notify_archiver(name);
}

/*
 * Copy the ring's WAL at and after "start_lsn" into pg_wal, and sync it.  With "archiving", mark
 * each segment that the copy completes as ready for the archiver.
 *
 * "start_lsn" must not be before the redo pointer.  Recovery needs no earlier WAL, and its segment
 * may have been recycled.  If we created that segment again, it could be archived with only the
 * ring's part in it.
 */
void
copy_wal_from_ring(RingFile *ring, XLogRecPtr start_lsn, bool archiving)
{
	uint64 size = ring->header.segment_size;
	XLogRecPtr from = start_lsn;
	char *chunk = palloc(CHUNK_SIZE);

	for (XLogRecPtr upto; contents_next_range(ring, &from, &upto); from = upto)
	{
		upto = Min(upto, TYPEALIGN64(size, from + 1));
		copy_segment(ring, from, upto, archiving, chunk);
	}
	pfree(chunk);
}
