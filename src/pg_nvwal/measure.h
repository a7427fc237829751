/*-------------------------------------------------------------------------
 *
 * measure.h
 *	  Time what a commit would wait for, in files that have no name.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_MEASURE_H
#define NVWAL_MEASURE_H

#include "ring/medium.h"

/* Each returns the seconds that one small commit takes, having tried for about "seconds". */
extern double measure_fsync(const char *directory, double seconds);
extern double measure_ring(const char *directory, const Medium *medium, double seconds);
extern double measure_rings(const char *directory, const Medium *medium, double seconds,
							int writers);

#endif
