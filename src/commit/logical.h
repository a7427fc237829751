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

extern bool logical_may_be_told(void);
extern bool logical_worker_can_wait(XLogRecPtr own_commit);

#endif
