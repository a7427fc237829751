/*-------------------------------------------------------------------------
 *
 * scratch.h
 *	  Run the server program in a scratch data directory, and read its answer.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SCRATCH_H
#define NVWAL_SCRATCH_H

#include "pg_nvwal/child.h"
#include "pg_nvwal/options.h"
#include "port/trial_protocol.h"

/* As long as a start waits for the ring's device. */
#define SCRATCH_TIMEOUT_SECONDS 10

/* A record of the module's answer.  See trial_protocol.h. */
typedef struct Record
{
	const char *kind;
	const char *first;
	const char *second;
	struct Record *next;
} Record;

/* A message of the server.  A part that it lacks is "". */
typedef struct Message
{
	const char *severity; /* "" for a line that did not come through the server's logging */
	const char *text;
	const char *detail;
	const char *hint;
	const char *context;
	struct Message *next;
} Message;

/* Whether the server finds the cluster's postgresql.auto.conf in the scratch directory. */
typedef enum ScratchContents
{
	SCRATCH_WITH_CONFIGURATION,
	SCRATCH_NO_CONFIGURATION,
} ScratchContents;

typedef struct ScratchRun
{
	bool timed_out;
	int status; /* as from waitpid() */
	Record *records;
	Message *messages;
} ScratchRun;

extern bool scratch_run(const Options *options, const char *const *arguments,
						const char *const *settings, ScratchContents contents, ScratchRun *run);
extern bool scratch_has_record(const ScratchRun *run, const char *kind);

#endif
