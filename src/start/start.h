/*-------------------------------------------------------------------------
 *
 * start.h
 *	  Settle the old ring and make the new one, as shared memory is created.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_START_H
#define NVWAL_START_H

#include "catalog/pg_control.h"

typedef struct StartReport
{
	XLogRecPtr recovered_from;
	XLogRecPtr recovered_to;
	uint64 discarded_nonce;
} StartReport;

/* Set in the postmaster, and inherited by its children. */
extern StartReport nvwal_start_report;

extern ControlFileData *startup_control_file(void);
extern void startup_settle_rings(void);
extern void startup_recovery_ended(TimeLineID timeline);

#endif
