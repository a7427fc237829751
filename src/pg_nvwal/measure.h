/*-------------------------------------------------------------------------
 *
 * measure.h
 *	  Time what a commit would wait for, using unlinked temporary files.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_MEASURE_H
#define NVWAL_MEASURE_H

#include "ring/medium.h"

/* The bytes of WAL in a small commit, and in the largest that can be timed. */
#define MEASURE_SMALL_COMMIT 128
#define MEASURE_LARGE_COMMIT ((size_t) 64 * 1024)

extern double measure_now(void);
extern double measure_bandwidth(const char *directory);

/* Each returns the seconds that one commit takes, having tried for about "seconds". */
extern double measure_fsync(const char *directory, double seconds);
extern double measure_ring(const char *directory, const Medium *medium, size_t bytes,
						   double seconds);
extern double measure_concurrent_rings(const char *directory, const Medium *medium, double seconds,
									   int writers);

#endif
