/*-------------------------------------------------------------------------
 *
 * cache_flush.h
 *	  How a store to a mapped file becomes durable.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FLAT_CACHE_FLUSH_H
#define NVWAL_FLAT_CACHE_FLUSH_H

/* The method by which stores to a mapping are made durable. */
typedef enum Store
{
	STORE_DAX,		   /* cache lines are flushed, in a MAP_SYNC mapping */
	STORE_CACHE_LINES, /* the same, in any mapping: an emulation */
	STORE_MSYNC,	   /* pages are written back to a disk */
	STORE_PLAIN,	   /* nothing is done: the file is in memory */
} Store;

extern void cache_flush_check_environment(Store store);
extern char *cache_flush_map(Store store, int fd, size_t size);
extern void cache_flush_copy(Store store, void *dest, const void *src, size_t count);
extern bool cache_flush_copy_is_flushed(Store store);
extern void cache_flush_range(Store store, void *addr, size_t count);
extern void cache_flush_fence(Store store);

#endif
