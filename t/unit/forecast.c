/*
 * Print the gain that src/pg_nvwal/forecast.c finds for a workload on 4 CPUs, whose commits go from
 * a disk of 1 ms to a ring of 0.05 ms.
 *
 * Usage: forecast ACTIVE COMMITTING BLOCKED WITH_CLIENTS COMMITS_PER_SECOND BUSY_CPUS WAL_SHARE
 *
 * WAL_SHARE is how much of the bandwidth of pg_wal is in use.
 */
#include "postgres.h"

#include "pg_nvwal/forecast.h"

int
main(int argc, char **argv)
{
	const CommitCost disk = {.alone = 1e-3, .queued = 2e-3, .max_writes = 1, .write_cpu = 60e-6};
	const CommitCost ring = {.alone = 50e-6, .queued = 75e-6, .max_writes = 2, .write_cpu = 60e-6};
	Workload workload = {.cpus = 4};
	double *const fields[] = {&workload.active,
							  &workload.committing,
							  &workload.blocked,
							  &workload.with_clients,
							  &workload.commits_per_second,
							  &workload.busy_cpus,
							  &workload.wal_bytes_per_second};
	Gain gain;

	if (argc != lengthof(fields) + 1)
		return 1;
	for (size_t i = 0; i < lengthof(fields); i++)
		*fields[i] = strtod(argv[i + 1], NULL);
	gain = forecast_workload(&workload, disk, ring, 1);
	printf("%g %g\n", gain.throughput, gain.response);
	return 0;
}
