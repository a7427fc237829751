/*-------------------------------------------------------------------------
 *
 * forecast.h
 *	  Forecast how much faster a workload runs if its commits wait for another device.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FORECAST_H
#define NVWAL_FORECAST_H

#include "pg_nvwal/workload.h"

/* The seconds that a commit waits for a device. */
typedef struct CommitCost
{
	double alone;	  /* if no other commit is using the device */
	double queued;	  /* if the device is busy with other commits when it arrives */
	int max_writes;	  /* how many writes the device is given at once; 0 for memory */
	double write_cpu; /* the CPU seconds of each write, and of sleeping for it */
	double ack_delay; /* for a standby's answer, without its write; 0 if no standby */
} CommitCost;

/* Multiples of the present speed. */
typedef struct Gain
{
	double throughput; /* if each client sends its next request as soon as it can */
	double response;   /* of a statement in the server, if the rate of requests stays the same */
} Gain;

extern Gain forecast_workload(const Workload *workload, CommitCost present, CommitCost planned,
							  double wal_bandwidth);
extern double forecast_typical(CommitCost present, CommitCost planned, int clients,
							   double cpu_seconds, double cpus);

#endif
