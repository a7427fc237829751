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
#include "port/sigbus.h"
#include "port/timer.h"
#include "segment/segcheck.h"
#include "segment/segwrite.h"
#include "storage/fd.h"

#define BOUNCE_SIZE ((size_t) 256 * 1024)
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
	bool is_allocated;
} segment;

static SegmentShared *shared;
static char bounce[BOUNCE_SIZE] pg_attribute_aligned(PG_IO_ALIGN_SIZE);
static PGAlignedXLogBlock last_page;

#define write_error(action) \
	ereport(PANIC, errcode_for_file_access(), \
			errmsg("could not " action " \"%s\": %m", segment.path))

void
segwrite_shmem_init(SegmentShared *memory)
{
	shared = memory;
	shared->whole_upto = InvalidXLogRecPtr;
	pg_atomic_init_u64(&shared->prefaulted, 0);
}

static bool
is_direct(void)
{
	return segment_setup.method == WRITE_DIRECT || segment_setup.method == WRITE_OPEN_DIRECT;
}

WalProviderWriteMode
segwrite_mode(void)
{
	if (segment_setup.method == WRITE_OPEN_DIRECT || segment_setup.method == WRITE_MMAP)
		return WAL_PROVIDER_WRITE_DURABLY;
	return is_direct() || segment_setup.partial_page_writes ? WAL_PROVIDER_WRITE_ONLY :
															  WAL_PROVIDER_WRITE_NONE;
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
	XLByteToSeg(GetXLogWriteRecPtr(), current, wal_segment_size);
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

/*
 * On XFS a plain "cp" can make a reflink of the open segment at any moment,
 * and writes then move blocks.  O_DSYNC syncs that, and is otherwise free on a
 * write-through device.
 */
static int
open_flags(void)
{
	int flags = O_RDWR | O_CLOEXEC | (is_direct() ? O_DIRECT : 0);

	return segment_setup.method == WRITE_OPEN_DIRECT && segment_setup.may_be_shared ?
			   flags | O_DSYNC :
			   flags;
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
	if (segment_setup.method != WRITE_MMAP)
		return;

	if (is_first_write && segment_setup.store != STORE_DAX &&
		number > pg_atomic_read_u64(&shared->prefaulted))
		uncache(segment.fd);
	segment.mapping = store_map(segment_setup.store, segment.fd, wal_segment_size);
	if (segment.mapping == NULL)
		write_error("map file");
	sigbus_watch(MAPPING_SEGMENT, segment.mapping, wal_segment_size, segment.path);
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
	memcpy(last_page.data, buffers + stable % size, upto - stable);
	memset(last_page.data + (upto - stable), 0, end - upto);
	add_piece(&pieces, last_page.data, end - stable);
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

/* O_DIRECT out of a DAX mapping fails where the kernel has no pages for it. */
static void
write_bounced(const Pieces *pieces, off_t offset)
{
	struct iovec filled = {bounce, 0};

	for (int i = 0; i < pieces->count; i++)
		for (size_t done = 0; done < pieces->iov[i].iov_len;)
		{
			size_t count = Min(pieces->iov[i].iov_len - done, BOUNCE_SIZE - filled.iov_len);

			memcpy(bounce + filled.iov_len, (char *) pieces->iov[i].iov_base + done, count);
			filled.iov_len += count;
			done += count;
			if (filled.iov_len == BOUNCE_SIZE)
			{
				write_pieces(&filled, 1, offset);
				offset += BOUNCE_SIZE;
				filled = (struct iovec){bounce, 0};
			}
		}
	if (filled.iov_len > 0)
		write_pieces(&filled, 1, offset);
}

static void
write_mapped(const Pieces *pieces, off_t offset)
{
	instr_time start = timer_start();
	size_t length = 0;

	pgstat_report_wait_start(WAIT_EVENT_WAL_WRITE);
	for (int i = 0; i < pieces->count; i++)
	{
		store_copy(segment_setup.store, segment.mapping + offset + length, pieces->iov[i].iov_base,
				   pieces->iov[i].iov_len);
		length += pieces->iov[i].iov_len;
	}
	if (enableFsync && !store_copy_flushes(segment_setup.store))
		store_flush(segment_setup.store, segment.mapping + offset, length);
	store_fence(segment_setup.store);
	pgstat_report_wait_end();
	compat_count_wal_write(start, length);
}

/* Does a write through our descriptor need a sync that core will not make? */
static bool
needs_own_sync(void)
{
	if (!enableFsync || segment_setup.method == WRITE_MMAP)
		return false;
	if (segment_setup.method == WRITE_OPEN_DIRECT)
		return !segment.is_allocated && !segment_setup.may_be_shared;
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
	off_t offset;
	Pieces pieces;

	/*
	 * A page's first write in each run is whole, or a recycled segment's old
	 * records would follow a valid header.
	 */
	shared->whole_upto = end;
	if (segment_setup.partial_page_writes && from < whole_upto)
		begin = from - from % segment_setup.sector_size;
	if (segment_setup.partial_page_writes && upto <= whole_upto)
		end = TYPEALIGN64(segment_setup.sector_size, upto);

	offset = (off_t) XLogSegmentOffset(begin, wal_segment_size);
	if (segment.number != from / wal_segment_size || segment.timeline != timeline)
		open_segment(from / wal_segment_size, timeline,
					 from % wal_segment_size == 0 || whole_upto == InvalidXLogRecPtr);

	pieces = collect(buffers, size, begin, upto, end);
	if (segment_setup.method == WRITE_MMAP)
		write_mapped(&pieces, offset);
	else if (is_direct() && segment_setup.buffers_on_dax)
		write_bounced(&pieces, offset);
	else
		write_pieces(pieces.iov, pieces.count, offset);
	if (needs_own_sync())
		sync_segment();
}
