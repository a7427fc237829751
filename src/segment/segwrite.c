/*-------------------------------------------------------------------------
 *
 * segwrite.c
 *	  Write the WAL buffers to segment files by nvwal.write_method.
 *
 * With the core hook, XLogWrite() can leave the writing of segments to this file.  That is done
 * for a write method other than "stock", for nvwal.partial_page_writes, and when the ring is the
 * WAL buffers, whose contents must be verified first (see verify.c).
 *
 * Methods "stock" and "direct" only write, and core syncs afterwards.  With "open_direct" and
 * "mmap" the write itself is durable, and core skips its sync.  In a few cases a write is not
 * durable and core does not sync it either, so we do: see needs_own_sync().  segcheck.c checks at
 * startup that the method is safe on pg_wal's filesystem and device.
 *
 * The writes serve a primary's drain, and every commit that does not use the ring.  They run under
 * WALWriteLock in a critical section, so any failure is a PANIC.  Each process keeps its last
 * segment open or mapped, in addition to the descriptor that core syncs.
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

/* The parts of one write: before and after the buffers wrap around, and a partial last page. */
typedef struct WriteVector
{
	struct iovec iov[3];
	int count;
} WriteVector;

/* The segment that this process has open. */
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
	/* Pages before this have been written in full since startup.  Protected by WALWriteLock. */
	XLogRecPtr full_pages_upto;
	pg_atomic_uint64 prefaulted; /* the last segment that was read ahead */
} * shared;

/* Aligned for direct I/O, which PGAlignedXLogBlock is not on every major. */
static char copy_buffer[COPY_SIZE] pg_attribute_aligned(PG_IO_ALIGN_SIZE);
StaticAssertDecl(__alignof__(copy_buffer) >= PG_IO_ALIGN_SIZE, "O_DIRECT needs aligned memory");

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

/* Return the hook's "write_mode": whether nvwal writes the segments, and who syncs them. */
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
 * Drop a segment from the page cache, so that it is read back in small pages.  Small pages matter
 * because msync writes out the whole of a large folio.  Only clean pages can be dropped, so write
 * back the dirty ones first.
 */
static void
drop_from_page_cache(int fd)
{
	if (sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT) != 0)
		ereport(PANIC, errcode_for_file_access(), errmsg("could not write back a WAL segment: %m"));
	(void) posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

/* Load a segment into the page cache, in small pages. */
static void
read_ahead(int fd)
{
	drop_from_page_cache(fd);
	for (off_t offset = 0; offset < wal_segment_size; offset += (off_t) 128 * 1024)
		(void) posix_fadvise(fd, offset, (off_t) 128 * 1024, POSIX_FADV_WILLNEED);
}

/*
 * For method "mmap" on a disk, read the next segments into the page cache.  The watchdog calls
 * this, so that no commit waits in a page fault for a segment's old contents.
 */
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

/*
 * Map the open segment.  DAX is a property of each file, and the directory's setting only says
 * what new files get, so fall back to msync for a segment that lacks it.
 */
static void
map_segment(bool is_first_write)
{
	segment.store = segment_setup.store;
	if (segment.store == STORE_DAX)
	{
		segment.mapping = cache_flush_map(STORE_DAX, segment.fd, wal_segment_size);
		if (segment.mapping == NULL && errno == EOPNOTSUPP)
			segment.store = STORE_MSYNC;
	}
	if (segment.store == STORE_MSYNC)
	{
		/* If segwrite_prefault() has read this segment, it is in small pages already. */
		if (is_first_write && segment.number > pg_atomic_read_u64(&shared->prefaulted))
			drop_from_page_cache(segment.fd);
		segment.mapping = cache_flush_map(STORE_MSYNC, segment.fd, wal_segment_size);
	}
	if (segment.mapping == NULL)
		write_error("map file");
	sigbus_watch(MAPPING_SEGMENT, segment.mapping, wal_segment_size, segment.path);
}

/*
 * Close this process's current segment, and open or map another.  "is_first_write" means that no
 * process has written to it since startup.
 */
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
add_piece(WriteVector *pieces, const char *start, size_t length)
{
	if (length > 0)
		pieces->iov[pieces->count++] = (struct iovec){unconstify(char *, start), length};
}

/*
 * Return the parts to write for [begin, end), of which [begin, upto) is finished WAL.  A page
 * that is still being filled is copied and padded with zeros, because a page that changes during
 * a direct write breaks a checksumming filesystem.
 */
static WriteVector
build_write_vector(const char *buffers, Size size, XLogRecPtr begin, XLogRecPtr upto,
				   XLogRecPtr end)
{
	XLogRecPtr stable = Max(begin, upto - upto % XLOG_BLCKSZ);
	size_t head = Min(stable - begin, size - begin % size);
	WriteVector pieces = {0};

	add_piece(&pieces, buffers + begin % size, head);
	add_piece(&pieces, buffers, stable - begin - head);
	memcpy(copy_buffer, buffers + stable % size, upto - stable);
	memset(copy_buffer + (upto - stable), 0, end - upto);
	add_piece(&pieces, copy_buffer, end - stable);
	return pieces;
}

/* Write the whole vector to the open segment, retrying after short writes. */
static void
write_with_pwritev(struct iovec *iov, int count, off_t offset)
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
 * Update the segment's modification time, which a store to a mapping need not do.  rsync relies
 * on that time.  Like write(), do it once for each tick of the kernel's coarse clock.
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

/* Copy the parts into the mapped segment, and make them durable. */
static void
write_mapped(const WriteVector *pieces, off_t offset)
{
	instr_time start = timer_start();
	size_t length = 0;

	pgstat_report_wait_start(WAIT_EVENT_WAL_WRITE);
	for (int i = 0; i < pieces->count; i++)
	{
		cache_flush_copy(segment.store, segment.mapping + offset + length, pieces->iov[i].iov_base,
						 pieces->iov[i].iov_len);
		length += pieces->iov[i].iov_len;
	}

	/* The WAL must be durable before we return, since core then advances its flush position. */
	if (enableFsync && !cache_flush_copy_is_flushed(segment.store))
		cache_flush_range(segment.store, segment.mapping + offset, length);
	cache_flush_fence(segment.store);
	touch_segment();
	pgstat_report_wait_end();
	compat_count_wal_write(start, length);
}

static void
write_to_segment(WriteVector *pieces, XLogRecPtr lsn)
{
	off_t offset = (off_t) XLogSegmentOffset(lsn, wal_segment_size);

	if (segment_setup.method == WRITE_MMAP)
		write_mapped(pieces, offset);
	else
		write_with_pwritev(pieces->iov, pieces->count, offset);
}

/*
 * Write [begin, end) when the WAL buffers are a ring.  Each page is copied to private memory and
 * verified there, so that it cannot change after the check.  The copy is also needed for
 * O_DIRECT, which cannot write from a DAX mapping that has no struct pages.
 */
static void
write_verified(const char *buffers, Size size, XLogRecPtr begin, XLogRecPtr upto, XLogRecPtr end,
			   TimeLineID timeline)
{
	for (XLogRecPtr first = begin - begin % XLOG_BLCKSZ; first < end; first += COPY_SIZE)
	{
		XLogRecPtr from = Max(first, begin);
		XLogRecPtr to = Min(first + COPY_SIZE, end);
		WriteVector pieces = {0};

		for (XLogRecPtr lsn = first; lsn < to; lsn += XLOG_BLCKSZ)
		{
			char *page = copy_buffer + (lsn - first);
			size_t length = Min(upto - lsn, XLOG_BLCKSZ);

			memcpy(page, buffers + lsn % size, length);
			memset(page + length, 0, XLOG_BLCKSZ - length);
			verify_page(page, lsn, length, timeline);
		}
		add_piece(&pieces, copy_buffer + (from - first), to - from);
		write_to_segment(&pieces, from);
		verify_mark_written();
	}
}

/*
 * Must we fdatasync after a write, because core will not?  With open_direct, a segment that is
 * not fully allocated has metadata to sync.  With wal_sync_method open_sync or open_datasync,
 * core relies on the flags of its own descriptor, which we do not write through.
 */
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

/*
 * The hook's "write": write the WAL in [from, upto), which lies in one segment.  The range is
 * widened to whole pages, or to whole sectors with nvwal.partial_page_writes.
 */
void
segwrite_write(const char *buffers, Size size, XLogRecPtr from, XLogRecPtr upto,
			   TimeLineID timeline)
{
	XLogRecPtr begin = from - from % XLOG_BLCKSZ;
	XLogRecPtr end = TYPEALIGN64(XLOG_BLCKSZ, upto);
	XLogRecPtr full_pages_upto = shared->full_pages_upto;

	/*
	 * The first write of a page since startup always covers all of it.  Otherwise a recycled
	 * segment's old records could follow a valid page header.
	 */
	shared->full_pages_upto = end;
	if (segment_setup.partial_page_writes && from < full_pages_upto)
		begin = from - from % segment_setup.sector_size;
	if (segment_setup.partial_page_writes && upto <= full_pages_upto)
		end = TYPEALIGN64(segment_setup.sector_size, upto);

	if (segment.number != from / wal_segment_size || segment.timeline != timeline)
		open_segment(from / wal_segment_size, timeline,
					 from % wal_segment_size == 0 || full_pages_upto == InvalidXLogRecPtr);

	if (segment_setup.ring_path != NULL)
	{
		verify_begin(buffers, size, from);
		write_verified(buffers, size, begin, upto, end, timeline);
	}
	else
	{
		WriteVector pieces = build_write_vector(buffers, size, begin, upto, end);

		write_to_segment(&pieces, begin);
	}
	if (needs_own_sync())
		sync_segment();
}
