/*-------------------------------------------------------------------------
 *
 * lost.h
 *	  Recovery after the loss of a ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_LOST_H
#define NVWAL_LOST_H

#include "catalog/pg_control.h"
#include "replication/walreceiver.h"

/* repair.c */
extern void repair_share(void);
extern void repair_begin(ControlFileData *control);
extern bool repair_holds_recovery(void);
extern char *repair_end_recovery(XLogRecPtr end);
extern void repair_recovery_ended(void);
extern bool repair_bars_ring(void);
extern bool repair_upstream_is_standby(void);

/* discard_history.c */
extern void history_check_end(XLogRecPtr end, TimeLineID timeline);

/* check_upstream.c */
extern void upstream_identified(WalReceiverConn *conn, const char *system, TimeLineID timeline,
								const char *lsn, const char *in_hot_standby);

#endif
