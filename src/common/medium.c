/*-------------------------------------------------------------------------
 *
 * medium.c
 *	  What a ring is stored on, and how a store becomes durable there.
 *
 * This is the only user of libpmem, and only of its flush, fence and copy.
 * pmem_map_file() and pmem_is_pmem() are avoided: the first falls back to the
 * page cache silently, and the environment can make the second lie.  Here, a
 * file is on persistent memory if and only if the kernel grants MAP_SYNC.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <libpmem.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/medium.h"
#include "port/atomics.h"

#define HUGE_PAGE_SIZE ((size_t) 2 * 1024 * 1024)

const char *
medium_name(Medium medium)
{
	static const char *const names[NUM_MEDIA] = {
		[MEDIUM_PMEM] = "pmem",
		[MEDIUM_BLOCK] = "block",
		[MEDIUM_VOLATILE] = "volatile",
		[MEDIUM_EMULATED] = "emulated",
	};

	return names[medium];
}

static bool
flushes_cache_lines(Medium medium)
{
	return medium == MEDIUM_PMEM || medium == MEDIUM_EMULATED;
}

/* Is the path on a filesystem that a reboot empties? */
bool
medium_is_memory(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 &&
		   (fs.f_type == TMPFS_MAGIC || fs.f_type == RAMFS_MAGIC);
}

/* Tell filesystems apart, for messages only.  Returns 0 if unknown. */
uint64
medium_filesystem_id(const char *path)
{
	struct statfs fs;
	uint64 id;

	if (statfs(path, &fs) != 0)
		return 0;
	memcpy(&id, &fs.f_fsid, sizeof(id));
	return id ^ (uint64) fs.f_type;
}

/* Open an empty file that has no name, and so leaves nothing behind. */
int
medium_scratch_file(const char *directory)
{
	char *path = psprintf("%s/nvwal-probe-XXXXXX", directory);
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd < 0)
		ereport(FATAL, errcode_for_file_access(),
				errmsg("could not create a file in directory \"%s\": %m", directory),
				errhint("The directory must be writable by the user that runs the server."));
	unlink(path);
	pfree(path);
	return fd;
}

/* Find out which medium a directory is. */
MediumProbe
medium_probe(const char *directory)
{
	int fd = medium_scratch_file(directory);
	char *page = medium_map(MEDIUM_PMEM, fd, 1);

	close(fd);
	if (page != NULL)
	{
		munmap(page, 1);
		return (MediumProbe){MEDIUM_PMEM, "It is on a DAX filesystem that grants MAP_SYNC."};
	}
	if (medium_is_memory(directory))
		return (MediumProbe){MEDIUM_VOLATILE, "It is on a filesystem in memory, which a reboot empties."};
	return (MediumProbe){MEDIUM_BLOCK, "It is on a filesystem that refuses MAP_SYNC, so writes go through the page cache."};
}

/* Refuse an environment in which libpmem would skip its flushes. */
void
medium_check_environment(Medium medium)
{
	const char *value = getenv("PMEM_NO_FLUSH");

	if (flushes_cache_lines(medium) && value != NULL && value[0] != '\0' &&
		strcmp(value, "0") != 0)
		ereport(FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("environment variable PMEM_NO_FLUSH is set"),
				errdetail("It makes libpmem leave commits in the CPU cache, where a power cut loses them."),
				errhint("Unset it.  libpmem finds out by itself whether the CPU cache is persistent."));
}

/*
 * Map a file at an address where the kernel can use huge pages.  Returns NULL
 * with errno set on failure.
 */
char *
medium_map(Medium medium, int fd, size_t size)
{
	int flags = medium == MEDIUM_PMEM ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
	size_t length = TYPEALIGN(getpagesize(), size);
	char *area;
	char *base;

	area = mmap(NULL, length + HUGE_PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (area == MAP_FAILED)
		return NULL;
	base = area + (TYPEALIGN(HUGE_PAGE_SIZE, area) - (uintptr_t) area);
	if (mmap(base, length, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd, 0) == MAP_FAILED)
	{
		int saved_errno = errno;

		munmap(area, length + HUGE_PAGE_SIZE);
		errno = saved_errno;
		return NULL;
	}
	if (base > area)
		munmap(area, base - area);
	munmap(base + length, HUGE_PAGE_SIZE - (base - area));

	/* Read-ahead builds large folios, which msync would write out whole. */
	if (medium == MEDIUM_BLOCK)
		(void) madvise(base, length, MADV_RANDOM);
	return base;
}

/* Copy into a mapping.  Counts as a flush if medium_copy_flushes(). */
void
medium_copy(Medium medium, void *dest, const void *src, size_t count)
{
	if (flushes_cache_lines(medium))
		pmem_memcpy_nodrain(dest, src, count);
	else
		memcpy(dest, src, count);
}

bool
medium_copy_flushes(Medium medium)
{
	return medium != MEDIUM_BLOCK;
}

/* Send a range on its way.  It is durable after the next medium_fence(). */
void
medium_flush(Medium medium, void *addr, size_t count)
{
	if (flushes_cache_lines(medium))
		pmem_flush(addr, count);
	else if (medium == MEDIUM_BLOCK && pmem_msync(addr, count) != 0)
		ereport(PANIC, errcode_for_file_access(),
				errmsg("could not msync a file that nvwal has mapped: %m"));
}

/* Wait for this process's flushes, ahead of any later store. */
void
medium_fence(Medium medium)
{
	if (flushes_cache_lines(medium))
		pmem_drain();
	else
		pg_write_barrier();
}
