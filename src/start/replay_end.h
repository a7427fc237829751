/*-------------------------------------------------------------------------
 *
 * replay_end.h
 *	  Check and finish a restore, as soon as it has replayed its last record.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_REPLAY_END_H
#define NVWAL_REPLAY_END_H

#include "access/xlogdefs.h"

extern void replay_end_prepare(XLogRecPtr restore_redo);

#endif
