/*-------------------------------------------------------------------------
 *
 * standby.h
 *	  A standby's use of the ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_STANDBY_H
#define NVWAL_STANDBY_H

#include "access/xlogdefs.h"
#include "access/xlogreader.h"

/* receive.c */
extern void receive_flush(int fd, XLogRecPtr upto, TimeLineID timeline);
extern void receive_end_of_stream(void);

/* replay.c */
extern void replay_before_record(XLogReaderState *record);

#endif
