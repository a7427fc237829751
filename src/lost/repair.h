/*-------------------------------------------------------------------------
 *
 * repair.h
 *	  What a repair learns of its upstream.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_REPAIR_H
#define NVWAL_REPAIR_H

#include "access/xlogdefs.h"

/* What the walreceiver found when it last connected. */
typedef struct Upstream
{
	TimeLineID timeline; /* 0 until it has */
	XLogRecPtr lsn;
	bool is_standby;
} Upstream;

extern bool repair_is_pending(void);
extern void repair_connected(const Upstream *upstream);
extern TimeLineID repair_pinned_timeline(void);
extern void repair_stop_server(XLogRecPtr replayed);

#endif
