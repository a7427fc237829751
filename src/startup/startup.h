/*-------------------------------------------------------------------------
 *
 * startup.h
 *	  What the server's start and its WAL recovery do about the last run's ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_STARTUP_H
#define NVWAL_STARTUP_H

#include "catalog/pg_control.h"
#include "replication/walreceiver.h"

/* startup.c */

/* What this start recovered from old rings, and which ring was discarded.  Zeros mean none. */
typedef struct StartReport
{
	XLogRecPtr recovered_from;
	XLogRecPtr recovered_to;
	uint64 discarded_nonce;
} StartReport;

/* Set in the postmaster, and inherited by its children. */
extern StartReport nvwal_start_report;

extern ControlFileData *startup_control_file(void);
extern void startup_handle_rings(void);
extern void startup_recovery_ended(TimeLineID timeline);

/* repair.c */
extern void repair_share(void);
extern void repair_begin(ControlFileData *control);
extern bool repair_holds_recovery(void);
extern char *repair_end_recovery(XLogRecPtr end);
extern void repair_recovery_ended(void);
extern bool repair_is_under_way(void);
extern bool repair_upstream_is_standby(void);

/* discard_history.c */
extern void discard_history_check_end(XLogRecPtr end, TimeLineID timeline);

/* upstream.c */
extern void upstream_check(WalReceiverConn *conn, const char *system, TimeLineID timeline,
						   const char *lsn, const char *in_hot_standby);

#endif
