/*-------------------------------------------------------------------------
 *
 * device.c
 *	  Format a ring file of format 2, write to it durably, and read it back.
 *
 * The file is written in full beforehand, so a write allocates no blocks, unless the filesystem is
 * copy-on-write.  With O_DSYNC, a write is durable when it returns.
 *
 * Each write opens the file by its path, and closes it again.  That takes a few microseconds, and
 * has three advantages.  An idle process holds no file open, so the ring can be replaced and its
 * device unmounted.  A commit notices if the file has been deleted, or hidden by a mount.  And a
 * write learns of its own failure, though Linux reports that only once for each open file.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "port/fileops.h"
#include "port/sysfs.h"
#include "ring/block/device.h"
#include "ring/fill.h"

/* Return whether O_DIRECT is worth trying, and raise *unit to the alignment that it needs. */
static bool
may_be_direct(int fd, uint32 *unit)
{
#ifdef STATX_DIOALIGN
	struct statx st;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &st) == 0 && (st.stx_mask & STATX_DIOALIGN))
	{
		if (st.stx_dio_offset_align == 0 || st.stx_dio_offset_align > FRAME_MAX_UNIT)
			return false;
		*unit = Max(*unit, st.stx_dio_offset_align);
	}
#endif
	return true;
}

/*
 * Choose the unit, which is the size that every write is aligned and padded to.
 *
 * A write to part of a physical sector or of a cached page rewrites the rest, which may be an
 * acknowledged frame.  Virtual disks hide their sector size, and a filesystem serializes writes
 * that are smaller than its block size.  So never go below the page size.
 */
static uint32
choose_unit(int fd)
{
	char *sector = sysfs_attribute(sysfs_device_of(fd), "queue/physical_block_size");
	unsigned long wanted = Max(sector ? strtoul(sector, NULL, 10) : 0,
							   (unsigned long) getpagesize());
	uint32 unit = FRAME_MIN_UNIT;

	while (unit < wanted && unit < FRAME_MAX_UNIT)
		unit *= 2;
	return unit;
}

/*
 * Get a file's device and inode number.  Returns false with errno set on failure.
 *
 * This avoids fstat().  Once a file's timestamps have been read, Linux updates them at the next
 * write, which then has to write the inode too.
 */
static bool
get_file_identity(int fd, FileIdentity *identity)
{
	struct statx st;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_INO, &st) != 0)
		return false;
	*identity = (FileIdentity){makedev(st.stx_dev_major, st.stx_dev_minor), st.stx_ino};
	return true;
}

/*
 * Open the ring for synchronous writes, and return the descriptor.  Returns -1 with errno set on
 * failure, which is ENOENT if the path now leads to another file.
 */
static int
open_file(const Device *device)
{
	int fd = open(device->path, O_RDWR | O_CLOEXEC | O_DSYNC | (device->is_direct ? O_DIRECT : 0));
	FileIdentity found;

	if (fd < 0 ||
		(get_file_identity(fd, &found) && found.filesystem == device->identity.filesystem &&
		 found.inode == device->identity.inode))
		return fd;
	close(fd);
	errno = ENOENT;
	return -1;
}

/* Write one unit of zeros, to see whether writes work with the chosen flags. */
static bool
try_first_write(const Device *device)
{
	static char unit[FRAME_MAX_UNIT] pg_attribute_aligned(FRAME_MIN_UNIT);

	return device_write(device, unit, device->header.unit, FRAME_DATA_OFFSET);
}

/*
 * Fill in *device for a new file, and write the file in full, with its header but no state yet.
 * Falls back to buffered writes if O_DIRECT is refused.  Returns false with errno set on
 * failure.
 */
bool
device_format(Device *device, int fd, const char *path, const RingHeader *header)
{
	FrameFileHeader *file_header = &device->header;

	*file_header = (FrameFileHeader){.ring = *header, .unit = choose_unit(fd)};
	strlcpy(device->path, path, sizeof(device->path));
	device->is_direct = may_be_direct(fd, &file_header->unit);
	if (!get_file_identity(fd, &device->identity) ||
		getentropy(&file_header->seed, sizeof(file_header->seed)) != 0)
		return false;
	file_header->crc = layout_file_header_crc(file_header);
	if (!fill_ring_file(fd, file_header, sizeof(*file_header),
						FRAME_DATA_OFFSET + (off_t) header->size))
		return false;

	if (device->is_direct && try_first_write(device))
	{
		/* Drop the cached pages now, or each direct write would have to invalidate its own. */
		(void) posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
		return true;
	}
	if (device->is_direct && errno != EINVAL)
		return false;
	device->is_direct = false;
	return try_first_write(device);
}

/*
 * Write whole units durably.  Returns false with errno set on failure.  A failed write must not
 * be retried, since the file's contents are then unknown.
 */
bool
device_write(const Device *device, const char *buf, size_t count, off_t offset)
{
	const int fd = open_file(device);

	while (fd >= 0 && count > 0)
	{
		ssize_t written;

		errno = ENOSPC; /* what a write of no bytes means */
		written = pwrite(fd, buf, count, offset);
		if (written <= 0 && errno == EINTR)
			continue;
		if (written <= 0)
			break;
		buf += written;
		count -= written;
		offset += written;
	}
	close_keeping_errno(fd);
	return count == 0;
}

/* Read the unit at "offset".  Returns false on failure. */
bool
device_read(const Device *device, char *unit, off_t offset)
{
	const int fd = open_file(device);
	const bool is_read = fd >= 0 &&
						 read_at(fd, unit, device->header.unit, offset) == device->header.unit;

	close_keeping_errno(fd);
	return is_read;
}
