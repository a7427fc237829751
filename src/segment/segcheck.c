/*-------------------------------------------------------------------------
 *
 * segcheck.c
 *	  Check that pg_wal's filesystem and device are safe for nvwal.write_method.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "access/xlog_internal.h"
#include "port/compat.h"
#include "port/fileops.h"
#include "port/sysfs.h"
#include "ring/filesystem.h"
#include "segment/segcheck.h"

#define DEFAULT_SECTOR_SIZE 4096
#define MAX_EXTENTS 64

SegmentSetup segment_setup = {.sector_size = DEFAULT_SECTOR_SIZE, .store = STORE_MSYNC};

const struct config_enum_entry write_methods[] = {
	{"stock", WRITE_STOCK, false},
	{"direct", WRITE_DIRECT, false},
	{"open_direct", WRITE_OPEN_DIRECT, false},
	{"mmap", WRITE_MMAP, false},
	{NULL, 0, false},
};

static void
reject_write_method(const SegmentSetup *setup, const char *why, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("write method \"%s\" cannot be used for this pg_wal",
				   write_methods[setup->method].name),
			errdetail_internal("%s", why), errhint("%s", hint));
}

/*
 * Raise an error unless O_DIRECT works.  If the kernel reports the alignment that direct I/O
 * needs, set sector_size to it and return true.  Only such a report proves that the page cache is
 * really bypassed.
 */
static bool
check_direct_io(SegmentSetup *setup, int fd)
{
	static PGIOAlignedBlock block;
	const char *hint = "Set \"nvwal.write_method\" to stock, or move pg_wal to ext4 or XFS.";
	bool is_known = false;

#ifdef STATX_DIOALIGN
	struct statx st;

	is_known = statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &st) == 0 &&
			   (st.stx_mask & STATX_DIOALIGN);
	if (is_known && st.stx_dio_offset_align == 0)
		reject_write_method(setup, "Its filesystem does not do direct I/O.", hint);
	if (is_known &&
		(st.stx_dio_offset_align > XLOG_BLCKSZ || st.stx_dio_mem_align > PG_IO_ALIGN_SIZE))
		reject_write_method(setup,
							"Its filesystem needs a larger alignment for direct I/O than a WAL page has.",
							hint);
	if (is_known)
		setup->sector_size = Max(st.stx_dio_offset_align, st.stx_dio_mem_align);
#endif

	/*
	 * Try a write.  Only EINVAL means that O_DIRECT is refused.  Ignore other errors, such as a
	 * full disk, which the server deals with as it always does.
	 */
	if (fcntl(fd, F_SETFL, O_DIRECT) != 0 ||
		(pwrite(fd, block.data, setup->sector_size, setup->sector_size) < 0 && errno == EINVAL))
		reject_write_method(setup, psprintf("Its filesystem refuses O_DIRECT: %m."), hint);
	return is_known;
}

/*
 * Raise an error unless a write to a segment overwrites its blocks in place.  A write that
 * allocates blocks needs a sync for the metadata, and can run out of space.
 */
static void
check_overwrites_in_place(SegmentSetup *setup, int fd)
{
	struct statfs fs;

	if (!wal_init_zero)
		reject_write_method(setup, "With \"wal_init_zero\" off, a write has to allocate blocks.",
							"Turn \"wal_init_zero\" on, or set \"nvwal.write_method\" to direct.");
	if (fstatfs(fd, &fs) != 0)
		file_error("stat", XLOGDIR);
	if (fs.f_type != EXT4_SUPER_MAGIC && fs.f_type != XFS_SUPER_MAGIC &&
		!(fs.f_type == TMPFS_MAGIC && setup->method == WRITE_MMAP))
		reject_write_method(setup,
							"Its filesystem may be copy-on-write: only ext4 and XFS are known to overwrite in place.",
							"Set \"nvwal.write_method\" to direct or stock.");

	/*
	 * On XFS a plain "cp" can make a reflink of the open segment at any moment, and later writes
	 * then go to new blocks.  O_DSYNC makes that change of metadata durable.  While no metadata
	 * changes, it costs nothing on a write-through device.
	 */
	setup->needs_dsync = setup->method == WRITE_OPEN_DIRECT && fs.f_type == XFS_SUPER_MAGIC;
}

/*
 * For open_direct, check that a write is durable with no sync.  The device must report a
 * write-through cache, or else nvwal.assume_persistent_cache must be on.
 *
 * That setting is not enough for a device-mapper volume, which may save its map of blocks only at
 * a flush.  There we warn, and have segments opened with O_DSYNC.
 */
static void
check_device(SegmentSetup *setup, int fd)
{
	char *device = sysfs_device_of(fd);
	char *cache = sysfs_attribute(device, "queue/write_cache");

	if (cache != NULL && strcmp(cache, "write through\n") == 0)
		return;
	if (!setup->assume_persistent_cache)
		reject_write_method(setup,
							"Its device does not report a write-through cache, so a power cut could lose what was written.",
							"Set \"nvwal.write_method\" to direct.  If the cache is protected against power loss, turn on \"nvwal.assume_persistent_cache\".");
	if (!sysfs_is_on_device_mapper(device))
		return;
	setup->needs_dsync = true;
	ereport(WARNING,
			errmsg(
				"\"nvwal.assume_persistent_cache\" is ignored, because pg_wal is on a device-mapper volume"),
			errdetail(
				"Thin and cached volumes save their map of blocks only at a flush, so each write gets one."),
			errhint("To do without the flush, put pg_wal on a plain partition."));
}

/* Run the checks that the write method needs.  "fd" is a scratch file in pg_wal. */
static void
check_method(SegmentSetup *setup, int fd)
{
	if (setup->method != WRITE_DIRECT)
		check_overwrites_in_place(setup, fd);

	if (setup->method == WRITE_MMAP)
	{
		setup->store = filesystem_probe(XLOGDIR).kind == FILESYSTEM_DAX ? STORE_DAX : STORE_MSYNC;
		setup->sector_size = setup->store == STORE_DAX ? 64 : DEFAULT_SECTOR_SIZE;
		cache_flush_check_environment(setup->store);
	}
	else if (!check_direct_io(setup, fd) && setup->method == WRITE_OPEN_DIRECT)
		reject_write_method(setup,
							"The kernel does not say whether O_DIRECT really bypasses the page cache there.",
							"Use Linux 6.1 or later, or set \"nvwal.write_method\" to direct.");

	if (setup->method == WRITE_OPEN_DIRECT)
		check_device(setup, fd);
}

/*
 * Raise an error if setup->method cannot work in this pg_wal.  Otherwise set sector_size, store
 * and needs_dsync in *setup, as far as the method needs them.
 */
void
segcheck_write_method(SegmentSetup *setup)
{
	/*
	 * Static, so that the next call can close it after an error.  We cannot use PG_TRY(), since
	 * the postmaster treats an ERROR as FATAL only when there is no handler.
	 */
	static int fd = -1;

	if (setup->method == WRITE_STOCK)
		return;
	if (fd >= 0)
		close(fd); /* an error left it open */
	fd = -1;	   /* in case the next call raises an error too */
	fd = filesystem_scratch_file(XLOGDIR);
	check_method(setup, fd);
	close(fd);
	fd = -1;
}

/*
 * Is every block of a segment allocated and written?  Only then does a direct write leave no
 * metadata to sync.  Returns false for a sparse copy, and also if we cannot tell, as when the file
 * has more than MAX_EXTENTS extents.
 */
bool
segcheck_is_allocated(int fd)
{
	union
	{
		struct fiemap map;
		char space[sizeof(struct fiemap) + MAX_EXTENTS * sizeof(struct fiemap_extent)];
	} query;
	uint64 covered = 0;

	memset(&query, 0, sizeof(query));
	query.map.fm_length = wal_segment_size;
	query.map.fm_extent_count = MAX_EXTENTS;
	if (ioctl(fd, FS_IOC_FIEMAP, &query.map) != 0)
		return false;
	for (uint32 i = 0; i < query.map.fm_mapped_extents; i++)
	{
		const struct fiemap_extent *extent = &query.map.fm_extents[i];

		if (extent->fe_logical != covered ||
			(extent->fe_flags & ~(FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_MERGED)) != 0)
			return false;
		covered += extent->fe_length;
	}
	return covered >= (uint64) wal_segment_size;
}
