/*-------------------------------------------------------------------------
 *
 * probe.c
 *	  The probe command: which medium a directory is, and what a persist costs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/fileops.h"
#include "common/ring.h"
#include "pg_nvwal/pg_nvwal.h"
#include "portability/instr_time.h"

#define COMMIT_BYTES 256
#define MAX_ROUNDS 100000
#define MAX_SECONDS 0.5

/* Time small commits through the real ring code, in a nameless file. */
static uint64
persist_nanoseconds(const char *directory, Medium medium)
{
	static const char zeros[4096];
	RingPositions positions = {0};
	Ring ring = {.size = RING_MIN_SIZE, .medium = medium, .positions = &positions};
	int fd = medium_scratch_file(directory);
	XLogRecPtr lsn = 0;
	instr_time start;
	instr_time elapsed;

	for (uint64 offset = 0; offset < RING_DATA_OFFSET + ring.size; offset += sizeof(zeros))
		write_at(fd, directory, zeros, sizeof(zeros), (off_t) offset);
	sync_file(fd, directory);
	ring.base = medium_map(medium, fd, RING_DATA_OFFSET + ring.size);
	if (ring.base == NULL)
		file_error("map a file in", directory);

	INSTR_TIME_SET_CURRENT(start);
	do
	{
		for (int i = 0; i < 20; i++, lsn += COMMIT_BYTES)
		{
			ring_stage(&ring, lsn, zeros, COMMIT_BYTES);
			ring_persist(&ring, lsn + COMMIT_BYTES, true);
		}
		INSTR_TIME_SET_CURRENT(elapsed);
		INSTR_TIME_SUBTRACT(elapsed, start);
	} while (lsn / COMMIT_BYTES < MAX_ROUNDS && INSTR_TIME_GET_DOUBLE(elapsed) < MAX_SECONDS);
	return (uint64) (INSTR_TIME_GET_DOUBLE(elapsed) * 1e9 * COMMIT_BYTES / (double) lsn);
}

int
command_probe(const Options *options)
{
	MediumProbe probe = medium_probe(options->argument);
	uint64 cost;

	medium_check_environment(probe.medium);
	cost = persist_nanoseconds(options->argument, probe.medium);

	output_begin(options->json);
	output_text("medium", medium_name(probe.medium));
	output_text("reason", probe.reason);
	output_text("survives", probe.medium == MEDIUM_VOLATILE ? "a crash of PostgreSQL" : "power loss");
	output_number("persist_ns", cost);
	output_end();
	return EXIT_OK;
}
