/*-------------------------------------------------------------------------
 *
 * probe.c
 *	  The probe command: which medium a directory is, and what a persist costs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "pg_nvwal/output.h"
#include "pg_nvwal/probe.h"
#include "portability/instr_time.h"
#include "ring/create.h"
#include "ring/medium.h"

#define COMMIT_BYTES 256
#define MAX_ROUNDS 100000
#define MAX_SECONDS 0.5

static bool
lock(bool insist)
{
	return true;
}

static void
unlock(void)
{
}

/* As much of a server as one process needs that stages its own WAL. */
static const RingHost host = {.lock = lock, .unlock = unlock};

/* Time small commits through the real ring code, in a nameless file. */
static uint64
persist_nanoseconds(const char *directory, const Medium *medium)
{
	static const char zeros[COMMIT_BYTES];
	RingPositions positions = {0};
	Ring ring = {.store = medium->store,
				 .writer = medium->writers[0],
				 .host = &host,
				 .positions = &positions,
				 .size = RING_MIN_SIZE};
	XLogRecPtr lsn = 0;
	instr_time start;
	instr_time elapsed;

	if (ring.writer->shared_size != NULL)
		ring.shared = palloc0(ring.writer->shared_size(ring.size));
	ringfile_create_scratch(directory, &ring);
	ring.writer->reset(&ring, 1, lsn);
	INSTR_TIME_SET_CURRENT(start);
	do
	{
		for (int i = 0; i < 20; i++, lsn += COMMIT_BYTES)
		{
			ring.writer->stage(&ring, lsn, zeros, COMMIT_BYTES);
			ring.writer->persist(&ring, lsn + COMMIT_BYTES);
		}
		pg_atomic_write_u64(&positions.drained, lsn);
		INSTR_TIME_SET_CURRENT(elapsed);
		INSTR_TIME_SUBTRACT(elapsed, start);
	} while (lsn / COMMIT_BYTES < MAX_ROUNDS && INSTR_TIME_GET_DOUBLE(elapsed) < MAX_SECONDS);
	return (uint64) (INSTR_TIME_GET_DOUBLE(elapsed) * 1e9 * COMMIT_BYTES / (double) lsn);
}

int
command_probe(const Options *options)
{
	FilesystemProbe probe = filesystem_probe(options->argument);
	const Medium *medium = medium_for(probe.kind);
	uint64 cost;

	store_check_environment(medium->store);
	cost = persist_nanoseconds(options->argument, medium);

	output_begin(options->json);
	output_text("medium", medium->name);
	output_text("reason", probe.reason);
	output_text("survives", medium->survives);
	output_number("persist_ns", cost);
	output_end();
	return EXIT_OK;
}
