/*-------------------------------------------------------------------------
 *
 * device.c
 *	  Durable writes to a ring file of format 2.
 *
 * The file is written in full beforehand, so a write changes no metadata, and with
 * O_DSYNC is durable when it returns.  Linux reports a failed write-back only once for
 * each open file, and some filesystems take O_DIRECT and use the page cache all the same.
 * So each write in flight has an open file of its own, which the postmaster's children
 * inherit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "port/fileops.h"
#include "port/sysfs.h"
#include "ring/block/device.h"
#include "ring/fill.h"

/* Is O_DIRECT worth trying?  Raises the unit to what it needs. */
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
 * A write to part of a physical sector or of a cached page rewrites the rest, which may
 * be an acknowledged frame.  Virtual disks hide their sectors, and a filesystem runs
 * writes below its block size one at a time, so never go under the page size.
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

static bool
open_channels(Device *device)
{
	static char unit[FRAME_MAX_UNIT] pg_attribute_aligned(FRAME_MIN_UNIT);
	int flags = O_RDWR | O_CLOEXEC | O_DSYNC | (device->is_direct ? O_DIRECT : 0);
	bool done = true;
	int saved_errno;

	for (size_t i = 0; i < lengthof(device->fds); i++)
	{
		device->fds[i] = done ? open(device->path, flags) : -1;
		done = device->fds[i] >= 0;
	}
	if (done && device_write(device, 0, unit, device->header.unit, FRAME_DATA_OFFSET))
		return true;
	saved_errno = errno;
	device_close(device);
	errno = saved_errno;
	return false;
}

/* Lay out a new file, with no state yet.  Returns false with errno set on failure. */
bool
device_open(Device *device, int fd, const char *path, const RingHeader *header)
{
	FrameFileHeader *first = &device->header;

	*first = (FrameFileHeader){.ring = *header, .unit = choose_unit(fd)};
	strlcpy(device->path, path, sizeof(device->path));
	device->is_direct = may_be_direct(fd, &first->unit);
	if (getentropy(&first->seed, sizeof(first->seed)) != 0)
		return false;
	first->crc = frame_file_header_crc(first);
	if (!ring_fill_file(fd, first, sizeof(*first), FRAME_DATA_OFFSET + (off_t) header->size))
		return false;

	if (device->is_direct && open_channels(device))
	{
		/* Or each write would have to drop its pages. */
		(void) posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
		return true;
	}
	if (device->is_direct && errno != EINVAL)
		return false;
	device->is_direct = false;
	return open_channels(device);
}

void
device_close(Device *device)
{
	for (size_t i = 0; i < lengthof(device->fds); i++)
		if (device->fds[i] >= 0)
			close(device->fds[i]);
}

/* Write whole units durably.  Returns false with errno set, and must not be tried again. */
bool
device_write(const Device *device, int channel, const char *buf, size_t count, off_t offset)
{
	while (count > 0)
	{
		ssize_t written;

		errno = ENOSPC; /* what a write of no bytes means */
		written = pwrite(device->fds[channel], buf, count, offset);
		if (written <= 0 && errno == EINTR)
			continue;
		if (written <= 0)
			return false;
		buf += written;
		count -= written;
		offset += written;
	}
	return true;
}

bool
device_read(const Device *device, char *unit, off_t offset)
{
	return read_at(device->fds[STATE_CHANNEL], unit, device->header.unit, offset) ==
		   device->header.unit;
}
