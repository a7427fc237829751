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

extern const char *lifecycle_obstacle(bool is_primary);
extern void lifecycle_activate(TimeLineID timeline, XLogRecPtr received);
extern void lifecycle_deactivate(RingState next);
extern bool lifecycle_note_waiting(void);
extern void lifecycle_finish_switch(void);
extern void lifecycle_end_of_recovery(void);
extern void lifecycle_images_off(XLogRecPtr lsn);
extern void lifecycle_checkpoint(void);
extern void lifecycle_adjust(void);
extern void lifecycle_check(void);

#endif
