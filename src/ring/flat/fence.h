/*-------------------------------------------------------------------------
 *
 * fence.h
 *	  What a CPU needs, beyond libpmem, to finish its cache-line flushes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FLAT_FENCE_H
#define NVWAL_FLAT_FENCE_H

#if defined(__x86_64__)

/* pmem_drain() already waits for the flushes to complete. */
#define finish_flushes() ((void) 0)

#elif defined(__aarch64__)

/* pmem_drain() only orders stores here.  A DSB waits for the flushes to complete. */
#define finish_flushes() __asm__ __volatile__("dsb sy" ::: "memory")

#else
#error "nvwal does not know how this CPU makes a cache line durable.  Use x86-64 or AArch64."
#endif

#endif
