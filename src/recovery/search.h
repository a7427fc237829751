/*-------------------------------------------------------------------------
 *
 * search.h
 *	  Find the last run's ring, and check whether it continues pg_wal.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SEARCH_H
#define NVWAL_SEARCH_H

#include "recovery/state.h"

extern void search_ring(ClusterState *state, bool is_restore);
extern void search_continuing_rings(ClusterState *state);

#endif
