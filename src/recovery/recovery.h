/*-------------------------------------------------------------------------
 *
 * recovery.h
 *	  Deal with the ring of the last run, before WAL recovery begins.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RECOVERY_H
#define NVWAL_RECOVERY_H

#include "recovery/state.h"

extern void recovery_examine(ClusterState *state, const Cluster *cluster);
extern void recovery_carry_out(ClusterState *state);
extern void recovery_close(ClusterState *state);

#endif
