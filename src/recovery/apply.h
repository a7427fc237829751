/*-------------------------------------------------------------------------
 *
 * apply.h
 *	  Apply a ring: put its WAL in pg_wal, where recovery will find it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_APPLY_H
#define NVWAL_APPLY_H

#include "recovery/state.h"

extern void apply_ring(ClusterState *state);
extern void apply_continuing_rings(ClusterState *state);

#endif
