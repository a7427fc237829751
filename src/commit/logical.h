/*-------------------------------------------------------------------------
 *
 * logical.h
 *	  Keep logical replication from depending on undrained WAL.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_LOGICAL_H
#define NVWAL_LOGICAL_H

#include "access/xlogdefs.h"

extern void logical_share(void);
extern void logical_announce_commit(XLogRecPtr upto);
extern XLogRecPtr logical_announced_lsn(void);
extern bool logical_worker_confirms_each_commit(void);
extern bool logical_slot_exists(void);
extern bool logical_may_be_applying(void);
extern void logical_note_own_commit(XLogRecPtr upto);
extern bool logical_begin_confirming(void);

#endif
