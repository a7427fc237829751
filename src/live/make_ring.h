/*-------------------------------------------------------------------------
 *
 * make_ring.h
 *	  Make a ring file, and report why that failed.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_MAKE_RING_H
#define NVWAL_MAKE_RING_H

#include "live/live.h"

extern void makering_create(RingFile *file, const char *directory, const ControlFileData *control);
extern void makering_publish(const RingFile *file);
extern void makering_report_failure(const ErrorData *error);
extern void makering_report_stall(int seconds);

#endif
