/*-------------------------------------------------------------------------
 *
 * workload.h
 *	  Sample what the sessions of a running server spend their time on.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_WORKLOAD_H
#define NVWAL_WORKLOAD_H

#include "pg_nvwal/options.h"

typedef struct Workload
{
	const char *why_unknown; /* a sentence on why there are no figures; else NULL */

	/* The mean number of sessions that were in each state */
	double active;		 /* running a statement; includes the next three */
	double committing;	 /* waiting for pg_wal */
	double replicating;	 /* waiting for a synchronous standby */
	double blocked;		 /* waiting for another transaction's lock */
	double with_clients; /* between two statements, waiting for a client that is at work */

	double commits_per_second;
	double wal_bytes_per_second;
	double cpus;
	double busy_cpus;
} Workload;

extern Workload workload_sample(const Options *options);

#endif
