/*-------------------------------------------------------------------------
 *
 * evidence.h
 *	  Gather the evidence on which decide() acts.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_EVIDENCE_H
#define NVWAL_EVIDENCE_H

#include "recovery/state.h"

extern void evidence_gather(ClusterState *state, const Cluster *cluster);

#endif
