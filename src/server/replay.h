/*-------------------------------------------------------------------------
 *
 * replay.h
 *	  Keep a standby's files behind its pg_wal.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_REPLAY_H
#define NVWAL_REPLAY_H

#include "access/xlogreader.h"

extern void replay_before(XLogReaderState *record);

#endif
