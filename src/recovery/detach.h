/*-------------------------------------------------------------------------
 *
 * detach.h
 *	  End a data directory's dependence on its ring.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DETACH_H
#define NVWAL_DETACH_H

#include "recovery/state.h"

extern void detach_when_replayed(ClusterState *state, const RingFile *ring);
extern void detach_marker(ClusterState *state);
extern void detach_ring(ClusterState *state);
extern void detach_obsolete_ring(ClusterState *state);

#endif
