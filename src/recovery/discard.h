/*-------------------------------------------------------------------------
 *
 * discard.h
 *	  Go on without a ring's WAL, for good or until a repair has streamed it again.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DISCARD_H
#define NVWAL_DISCARD_H

#include "recovery/state.h"

extern void discard_ring(ClusterState *state);
extern void discard_preview(const ClusterState *state);
extern void discard_begin_repair(ClusterState *state);
extern void discard_all_snapshots(void);

#endif
