/*-------------------------------------------------------------------------
 *
 * cluster.h
 *	  The commands on a cluster: status, drain and discard.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CLUSTER_H
#define NVWAL_CLUSTER_H

#include "pg_nvwal/options.h"

extern long cluster_server_pid(void);
extern int command_status(const Options *options);
extern int command_drain(const Options *options);
extern int command_discard(const Options *options);

#endif
