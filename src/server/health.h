/*-------------------------------------------------------------------------
 *
 * health.h
 *	  Use the ring's device outside a commit, and know whether it answers.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_HEALTH_H
#define NVWAL_HEALTH_H

#include "server/shmem.h"

/* These return STATE_ACTIVE if all is well, STATE_WAITING for no answer, or else the fault. */
extern RingState health_check(void);
extern RingState health_renew(TimeLineID timeline, XLogRecPtr lsn);
extern RingState health_record_start(XLogRecPtr lsn);

extern void health_forget_killed_errand(void);
extern bool health_is_stalled(void);
extern void health_report_fault(RingState fault);

#endif
