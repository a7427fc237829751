/*-------------------------------------------------------------------------
 *
 * cluster.h
 *	  The commands on a cluster: status, drain and discard.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CLUSTER_H
#define NVWAL_CLUSTER_H

#include "pg_nvwal/preflight.h"

extern long cluster_server_pid(void);
extern const Finding *cluster_find_refusal(const Options *options, const Preflight *preflight);

#endif
