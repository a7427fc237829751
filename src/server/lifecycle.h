/*-------------------------------------------------------------------------
 *
 * lifecycle.h
 *	  Activate and deactivate the ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_LIFECYCLE_H
#define NVWAL_LIFECYCLE_H

#include "server/shmem.h"

extern void lifecycle_activate(TimeLineID timeline, XLogRecPtr received);
extern void lifecycle_deactivate(RingState next);
extern void lifecycle_end_of_recovery(void);
extern void lifecycle_adjust(void);
extern RingState lifecycle_check_files(void);

#endif
