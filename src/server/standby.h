/*-------------------------------------------------------------------------
 *
 * standby.h
 *	  Let the walreceiver acknowledge from the ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_STANDBY_H
#define NVWAL_STANDBY_H

#include "access/xlogdefs.h"

extern void standby_received(const char *buf, XLogRecPtr lsn, Size count);
extern bool standby_persist(XLogRecPtr upto);
extern void standby_flushed(XLogRecPtr upto, TimeLineID timeline);
extern void standby_end_of_stream(void);

#endif
