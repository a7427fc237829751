/*-------------------------------------------------------------------------
 *
 * repair.h
 *	  See a node through recovery after the loss of its ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_REPAIR_H
#define NVWAL_REPAIR_H

#include "catalog/pg_control.h"
#include "server/shmem.h"

extern void repair_begin(const ControlFileData *control);
extern bool repair_is_pending(void);
extern void repair_connected(const Upstream *upstream);
extern bool repair_holds_recovery(void);
extern char *repair_end_recovery(XLogRecPtr end);
extern void repair_recovery_ended(void);
extern bool repair_bars_ring(void);
extern bool repair_owns_slot(const char *name);

#endif
