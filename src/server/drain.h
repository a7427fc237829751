/*-------------------------------------------------------------------------
 *
 * drain.h
 *	  Sync the WAL of the ring in pg_wal, and tell the ring of it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DRAIN_H
#define NVWAL_DRAIN_H

#include "access/xlogdefs.h"

extern void drain_begin(void);
extern void drain_measure(XLogRecPtr upto);
extern void drain_note(XLogRecPtr upto);
extern XLogRecPtr drain_inserted(void);
extern void drain_received(void);
extern bool drain_is_due(XLogRecPtr upto);
extern void drain_standby(XLogRecPtr upto);
extern XLogRecPtr drain_committed(void);

#endif
