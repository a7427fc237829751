/*-------------------------------------------------------------------------
 *
 * segwrite.c
 *	  Write the WAL buffers to segment files by nvwal.write_method.
 *
 * This serves the drain, and every commit of a server that has no ring.  It runs
 * under WALWriteLock in a critical section.  Each process keeps its last segment
 * open or mapped, beside the descriptor that core syncs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/shmem.h"
#include "port/sigbus.h"
#include "port/timer.h"
#include "segment/segcheck.h"
#include "segment/segwrite.h"
#include "segment/verify.h"
#include "storage/fd.h"

#define COPY_SIZE ((size_t) 1024 * 1024)
#define PREFAULT_SEGMENTS 2

/* The bytes of one call: before and after the buffers' wrap, and a last page. */
typedef struct Pieces
{
	struct iovec iov[3];
	int count;
} Pieces;

static struct
{
	XLogSegNo number; /* 0 if none is open */
	TimeLineID timeline;
	char path[MAXPGPATH];
	int fd;
	char *mapping;
	Store store; /* of the mapping */
	bool is_allocated;
	struct timespec touched;
} segment;

static struct
{
	/* Pages before it were written whole in this run.  Under WALWriteLock. */
	XLogRecPtr whole_upto;
	pg_atomic_uint64 prefaulted; /* the last segment that was read ahead */
} * shared;

/* Aligned for direct I/O, which PGAlignedXLogBlock is not on every major. */
static char copy[COPY_SIZE] pg_attribute_aligned(PG_IO_ALIGN_SIZE);
StaticAssertDecl(__alignof__(copy) >= PG_IO_ALIGN_SIZE, "O_DIRECT needs aligned memory");

#define write_error(action) \
	ereport(PANIC, errcode_for_file_access(), \
			errmsg("could not " action " \"%s\": %m", segment.path))

void
segwrite_share(void)
{
	shared = shmem_share("nvwal segments", sizeof(*shared));
}

static bool
is_direct(void)
{
	return segment_setup.method == WRITE_DIRECT || segment_setup.method == WRITE_OPEN_DIRECT;
}

WalProviderWriteMode
segwrite_mode(bool ring_is_buffers)
{
	if (segment_setup.method == WRITE_OPEN_DIRECT || segment_setup.method == WRITE_MMAP)
		return WAL_PROVIDER_WRITE_DURABLY;
	if (is_direct() || segment_setup.partial_page_writes || ring_is_buffers)
		return WAL_PROVIDER_WRITE_ONLY;
	return WAL_PROVIDER_WRITE_NONE;
}

/*
 * Drop a segment from the page cache, so that it comes back in small pages:
 * msync writes a large folio out whole.  Only clean pages can be dropped.
 */
static void
uncache(int fd)
{
	if (sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT) != 0)
		ereport(PANIC, errcode_for_file_access(), errmsg("could not write back a WAL segment: %m"));
	(void) posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

static void
read_ahead(int fd)
{
	uncache(fd);
	for (off_t offset = 0; offset < wal_segment_size; offset += (off_t) 128 * 1024)
		(void) posix_fadvise(fd, offset, (off_t) 128 * 1024, POSIX_FADV_WILLNEED);
}

/* Called by the watchdog, so that no commit waits for a read of old contents. */
void
segwrite_prefault(void)
{
	XLogSegNo current;

	if (segment_setup.method != WRITE_MMAP || segment_setup.store == STORE_DAX)
		return;
	XLByteToSeg(GetXLogInsertRecPtr(), current, wal_segment_size);
	for (XLogSegNo next = Max(current, pg_atomic_read_u64(&shared->prefaulted)) + 1;
		 next <= current + PREFAULT_SEGMENTS; next++)
	{
		char path[MAXPGPATH];
		int fd;

		XLogFilePath(path, GetWALInsertionTimeLine(), next, wal_segment_size);
		fd = BasicOpenFile(path, O_RDONLY);
		if (fd < 0)
			return;
		read_ahead(fd);
		close(fd);
		pg_atomic_write_u64(&shared->prefaulted, next);
	}
}

static int
open_flags(void)
{
	return O_RDWR | O_CLOEXEC | (is_direct() ? O_DIRECT : 0) |
		   (segment_setup.needs_dsync ? O_DSYNC : 0);
}

/* DAX can be set for each file, so the directory's only says what new segments get. */
static void
map_segment(bool is_first_write)
{
	segment.store = segment_setup.store;
	if (segment.store == STORE_DAX)
	{
		segment.mapping = store_map(STORE_DAX, segment.fd, wal_segment_size);
		if (segment.mapping == NULL && errno == EOPNOTSUPP)
			segment.store = STORE_MSYNC;
	}
	if (segment.store == STORE_MSYNC)
	{
		if (is_first_write && segment.number > pg_atomic_read_u64(&shared->prefaulted))
			uncache(segment.fd);
		segment.mapping = store_map(STORE_MSYNC, segment.fd, wal_segment_size);
	}
	if (segment.mapping == NULL)
		write_error("map file");
	sigbus_watch(MAPPING_SEGMENT, segment.mapping, wal_segment_size, segment.path);
}

static void
open_segment(XLogSegNo number, TimeLineID timeline, bool is_first_write)
{
	if (segment.number == 0)
		ReserveExternalFD();
	else if (close(segment.fd) != 0)
		write_error("close file");
	if (segment.mapping != NULL)
		munmap(segment.mapping, wal_segment_size);

	segment.number = number;
	segment.timeline = timeline;
	XLogFilePath(segment.path, timeline, number, wal_segment_size);
	segment.fd = BasicOpenFile(segment.path, open_flags());
	if (segment.fd < 0)
		write_error("open file");
	segment.is_allocated = segment_setup.method == WRITE_OPEN_DIRECT &&
						   segcheck_is_allocated(segment.fd);
	segment.touched = (struct timespec){0};
	if (segment_setup.method == WRITE_MMAP)
		map_segment(is_first_write);
}

static void
add_piece(Pieces *pieces, const char *start, size_t length)
{
	if (length > 0)
		pieces->iov[pieces->count++] = (struct iovec){unconstify(char *, start), length};
}

/*
 * Collect [begin, end), of which [begin, upto) is finished WAL.  A page that
 * is still being filled is copied and padded with zeros, because one that
 * changes during a direct write breaks a checksumming filesystem.
 */
static Pieces
collect(const char *buffers, Size size, XLogRecPtr begin, XLogRecPtr upto, XLogRecPtr end)
{
	XLogRecPtr stable = Max(begin, upto - upto % XLOG_BLCKSZ);
	size_t head = Min(stable - begin, size - begin % size);
	Pieces pieces = {0};

	add_piece(&pieces, buffers + begin % size, head);
	add_piece(&pieces, buffers, stable - begin - head);
	memcpy(copy, buffers + stable % size, upto - stable);
	memset(copy + (upto - stable), 0, end - upto);
	add_piece(&pieces, copy, end - stable);
	return pieces;
}

static void
write_pieces(struct iovec *iov, int count, off_t offset)
{
	while (count > 0)
	{
		instr_time start = timer_start();
		ssize_t written;

		errno = ENOSPC; /* what a write of no bytes means */
		pgstat_report_wait_start(WAIT_EVENT_WAL_WRITE);
		written = pg_pwritev(segment.fd, iov, count, offset);
		pgstat_report_wait_end();
		if (written <= 0 && errno == EINTR)
			continue;
		if (written <= 0)
			write_error("write to log file");
		compat_count_wal_write(start, written);
		count = compute_remaining_iovec(iov, iov, count, written);
		offset += written;
	}
}

/*
 * A store need not change the file's time, which is how rsync tells that it has
 * changed.  So do as write() does, once for each tick of the kernel's clock.
 */
static void
touch_segment(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	if (now.tv_sec != segment.touched.tv_sec || now.tv_nsec != segment.touched.tv_nsec)
		touch_file(segment.fd);
	segment.touched = now;
}

static void
write_mapped(const Pieces *pieces, off_t offset)
{
	instr_time start = timer_start();
	size_t length = 0;

	pgstat_report_wait_start(WAIT_EVENT_WAL_WRITE);
	for (int i = 0; i < pieces->count; i++)
	{
		store_copy(segment.store, segment.mapping + offset + length, pieces->iov[i].iov_base,
				   pieces->iov[i].iov_len);
		length += pieces->iov[i].iov_len;
	}
	if (enableFsync && !store_copy_flushes(segment.store))
		store_flush(segment.store, segment.mapping + offset, length);
	store_fence(segment.store);
	touch_segment();
	pgstat_report_wait_end();
	compat_count_wal_write(start, length);
}

static void
write_out(Pieces *pieces, XLogRecPtr lsn)
{
	off_t offset = (off_t) XLogSegmentOffset(lsn, wal_segment_size);

	if (segment_setup.method == WRITE_MMAP)
		write_mapped(pieces, offset);
	else
		write_pieces(pieces->iov, pieces->count, offset);
}

/*
 * Write [begin, end) of a ring through a copy, which cannot change after its check.
 * Nor can O_DIRECT read from a DAX mapping that the kernel has no pages for.
 */
static void
write_verified(const char *buffers, Size size, XLogRecPtr begin, XLogRecPtr upto, XLogRecPtr end,
			   TimeLineID timeline)
{
	for (XLogRecPtr first = begin - begin % XLOG_BLCKSZ; first < end; first += COPY_SIZE)
	{
		XLogRecPtr from = Max(first, begin);
		XLogRecPtr to = Min(first + COPY_SIZE, end);
		Pieces pieces = {0};

		for (XLogRecPtr lsn = first; lsn < to; lsn += XLOG_BLCKSZ)
		{
			char *page = copy + (lsn - first);
			size_t length = Min(upto - lsn, XLOG_BLCKSZ);

			memcpy(page, buffers + lsn % size, length);
			memset(page + length, 0, XLOG_BLCKSZ - length);
			verify_page(page, lsn, length, timeline);
		}
		add_piece(&pieces, copy + (from - first), to - from);
		write_out(&pieces, from);
		verify_written();
	}
}

/* Does a write through our descriptor need a sync that core will not make? */
static bool
needs_own_sync(void)
{
	if (!enableFsync || segment_setup.method == WRITE_MMAP)
		return false;
	if (segment_setup.method == WRITE_OPEN_DIRECT)
		return !segment.is_allocated && !segment_setup.needs_dsync;
	return wal_sync_method == WAL_SYNC_METHOD_OPEN || wal_sync_method == WAL_SYNC_METHOD_OPEN_DSYNC;
}

static void
sync_segment(void)
{
	instr_time start = timer_start();

	pgstat_report_wait_start(WAIT_EVENT_WAL_SYNC);
	if (pg_fdatasync(segment.fd) != 0)
		write_error("fdatasync file");
	pgstat_report_wait_end();
	compat_count_wal_sync(start);
}

void
segwrite_write(const char *buffers, Size size, XLogRecPtr from, XLogRecPtr upto,
			   TimeLineID timeline)
{
	XLogRecPtr begin = from - from % XLOG_BLCKSZ;
	XLogRecPtr end = TYPEALIGN64(XLOG_BLCKSZ, upto);
	XLogRecPtr whole_upto = shared->whole_upto;

	/*
	 * A page's first write in each run is whole, or a recycled segment's old
	 * records would follow a valid header.
	 */
	shared->whole_upto = end;
	if (segment_setup.partial_page_writes && from < whole_upto)
		begin = from - from % segment_setup.sector_size;
	if (segment_setup.partial_page_writes && upto <= whole_upto)
		end = TYPEALIGN64(segment_setup.sector_size, upto);

	if (segment.number != from / wal_segment_size || segment.timeline != timeline)
		open_segment(from / wal_segment_size, timeline,
					 from % wal_segment_size == 0 || whole_upto == InvalidXLogRecPtr);

	if (segment_setup.ring_path != NULL)
	{
		verify_begin(buffers, size, from);
		write_verified(buffers, size, begin, upto, end, timeline);
	}
	else
	{
		Pieces pieces = collect(buffers, size, begin, upto, end);

		write_out(&pieces, begin);
	}
	if (needs_own_sync())
		sync_segment();
}
