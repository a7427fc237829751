/*-------------------------------------------------------------------------
 *
 * cache_flush.c
 *	  How a store to a mapped file becomes durable.
 *
 * The flat ring uses this, and so does segment/segwrite.c for mapped segment files.
 *
 * This is the only user of libpmem, and only of its flush, fence, copy and msync.  pmem_map_file()
 * and pmem_is_pmem() are avoided: the first falls back to the page cache silently, and the
 * environment can make the second lie.  Here, a file is on persistent memory if and only if the
 * kernel grants MAP_SYNC.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <libpmem.h>
#include <sys/mman.h>
#include <unistd.h>

#include "port/atomics.h"
#include "ring/flat/cache_flush.h"
#include "ring/flat/fence.h"

#define HUGE_PAGE_SIZE ((size_t) 2 * 1024 * 1024)

static bool
flushes_cache_lines(Store store)
{
	return store == STORE_DAX || store == STORE_CACHE_LINES;
}

/* Refuse an environment in which libpmem would skip its flushes. */
void
cache_flush_check_environment(Store store)
{
	const char *value = getenv("PMEM_NO_FLUSH");

	if (flushes_cache_lines(store) && value != NULL && value[0] != '\0' && strcmp(value, "0") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("environment variable PMEM_NO_FLUSH is set"),
				errdetail(
					"It makes libpmem leave commits in the CPU cache, where a power cut loses them."),
				errhint(
					"Unset it.  libpmem finds out by itself whether the CPU cache is persistent."));
}

/*
 * Map a file, aligned so that the kernel can use huge pages.  Returns NULL with errno set on
 * failure.
 */
char *
cache_flush_map(Store store, int fd, size_t size)
{
	int flags = store == STORE_DAX ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
	size_t length = TYPEALIGN(getpagesize(), size);
	char *area;
	char *base;

	/* Reserve more address space than needed, map the file at an aligned spot, and trim. */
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
	if (store == STORE_MSYNC)
		(void) madvise(base, length, MADV_RANDOM);
	return base;
}

/*
 * Copy into a mapping.  Unless cache_flush_copy_is_flushed(), the range then needs
 * cache_flush_range().  It always needs cache_flush_fence().
 */
void
cache_flush_copy(Store store, void *dest, const void *src, size_t count)
{
	if (flushes_cache_lines(store))
		pmem_memcpy_nodrain(dest, src, count);
	else
		memcpy(dest, src, count);
}

/* Does cache_flush_copy() make a cache_flush_range() of the same range unnecessary? */
bool
cache_flush_copy_is_flushed(Store store)
{
	return store != STORE_MSYNC;
}

/* Start writing a range back to the medium.  It is durable after the next cache_flush_fence(). */
void
cache_flush_range(Store store, void *addr, size_t count)
{
	if (flushes_cache_lines(store))
		pmem_flush(addr, count);
	else if (store == STORE_MSYNC && pmem_msync(addr, count) != 0)
		ereport(PANIC, errcode_for_file_access(),
				errmsg("could not msync a file that nvwal has mapped: %m"));
}

/* Wait for this process's earlier flushes to complete, before any later store is made. */
void
cache_flush_fence(Store store)
{
	if (flushes_cache_lines(store))
	{
		pmem_drain();
		finish_flushes();
	}
	else
		pg_write_barrier(); /* no flush is pending; only order our stores */
}
