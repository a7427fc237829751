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

/* The reason that a discard writes in its history file.  The ring's nonce follows. */
#define DISCARD_REASON "nvwal discarded ring "

/* The point at which a timeline history leaves some timeline. */
typedef struct Fork
{
	XLogRecPtr lsn;	  /* invalid if it was never on that timeline */
	bool has_discard; /* was this fork, or a later one, made by a discard? */
} Fork;

extern char *history_read(TimeLineID timeline);
extern Fork history_fork(const char *history, TimeLineID timeline);
extern void history_check_restore(TimeLineID timeline);

#endif
