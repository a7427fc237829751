/*-------------------------------------------------------------------------
 *
 * repair.h
 *	  What a repair learns of its upstream.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_REPAIR_H
#define NVWAL_REPAIR_H

#include "catalog/pg_control.h"

/* What the walreceiver found when it last connected. */
typedef struct Upstream
{
	TimeLineID timeline; /* 0 until it has */
	XLogRecPtr lsn;
	bool is_standby;
} Upstream;

/* repair.c */
extern bool repair_is_pending(void);
extern void repair_connected(const Upstream *upstream);
extern void repair_stop_server(XLogRecPtr replayed);

/* repair_settings.c */
extern void repair_check_settings(const ControlFileData *control);
extern TimeLineID repair_pinned_timeline(void);
extern void repair_name_slot_in_errors(void);
extern void repair_warn_if_no_upstream(void);
extern void repair_honor_pause_request(void);

#endif
