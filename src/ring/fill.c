/*-------------------------------------------------------------------------
 *
 * fill.c
 *	  Allocate and write every block of a new ring file.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "ring/fill.h"

/* posix_fallocate(), retried if a signal interrupts it, as can happen on tmpfs. */
static bool
allocate(int fd, off_t length)
{
	do
		errno = posix_fallocate(fd, 0, length);
	while (errno == EINTR);
	return errno == 0;
}

/*
 * Write "head" and then zeros up to "length", and sync the file.  A hole would cause a SIGBUS on
 * a full filesystem, and an unwritten extent would cost a journal commit on first use.  Writing
 * also finds bad blocks, or clears them where the platform can.  Returns false with errno set on
 * failure.
 *
 * "length" must be a multiple of RING_FILL_UNIT, and "head" must fit in one unit.
 */
bool
fill_ring_file(int fd, const void *head, size_t head_size, off_t length)
{
	static const char zeros[RING_FILL_UNIT];
	char first[sizeof(zeros)] = {0};

	/* Write the header first, so that a file left by a crash can be recognized as a ring. */
	memcpy(first, head, head_size);
	if (!allocate(fd, sizeof(first)))
		return false;
	errno = ENOSPC; /* a short write does not set errno */
	if (pwrite(fd, first, sizeof(first), 0) != sizeof(first))
		return false;
	if (!allocate(fd, length))
		return false;

	/* Large writes would make the page cache use large folios, which msync() writes out whole. */
	errno = ENOSPC;
	for (off_t offset = sizeof(first); offset < length; offset += sizeof(zeros))
		if (pwrite(fd, zeros, sizeof(zeros), offset) != sizeof(zeros))
			return false;
	return fsync(fd) == 0;
}
