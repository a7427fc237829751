/*-------------------------------------------------------------------------
 *
 * discard_history.h
 *	  Find discards in timeline history files, and keep restores on their side.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DISCARD_HISTORY_H
#define NVWAL_DISCARD_HISTORY_H

#include "access/xlogdefs.h"

/* In a history file, followed by the nonce. */
#define DISCARD_REASON "nvwal discarded ring "

/* How a history leaves a timeline. */
typedef struct Fork
{
	XLogRecPtr lsn;	  /* invalid if it was never on that timeline */
	bool has_discard; /* there, or at a later fork */
} Fork;

extern char *history_read(TimeLineID timeline);
extern Fork history_fork(const char *history, TimeLineID timeline);
extern void history_check_restore(TimeLineID timeline);

#endif
