/*-------------------------------------------------------------------------
 *
 * refusal.h
 *	  Say why a cluster cannot start, and what the ways out are.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_REFUSAL_H
#define NVWAL_REFUSAL_H

#include "recovery/state.h"

extern void refusal_report(const ClusterState *state, int elevel);

#endif
