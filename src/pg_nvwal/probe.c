/*-------------------------------------------------------------------------
 *
 * probe.c
 *	  The probe command: which medium a directory is, and what a persist costs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "pg_nvwal/measure.h"
#include "pg_nvwal/pg_nvwal.h"

/* How long to measure for. */
#define SECONDS 0.2

int
probe_command(const Options *options)
{
	FilesystemProbe probe = filesystem_probe(options->argument);
	const Medium *medium = medium_for(probe.kind);
	double cost = measure_ring(options->argument, medium, MEASURE_SMALL_COMMIT, SECONDS);

	output_begin(options->json);
	output_text("medium", medium->name);
	output_text("reason", probe.reason);
	output_text("survives", medium->survives);
	output_number("persist_ns", (uint64) (cost * 1e9));
	output_end();
	return EXIT_OK;
}
