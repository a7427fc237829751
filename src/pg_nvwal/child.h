/*-------------------------------------------------------------------------
 *
 * child.h
 *	  Run a program as the owner of a cluster, and keep its output.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CHILD_H
#define NVWAL_CHILD_H

#include "lib/stringinfo.h"

#define CHILD_NO_TIMEOUT 0

typedef struct ChildResult
{
	bool timed_out;
	int status; /* as from waitpid(), so 0 on success */
	StringInfoData out;
	StringInfoData err;
} ChildResult;

extern bool child_become_owner(const char *path);
extern ChildResult child_run(const char *const *argv, const char *working_directory,
							 const char *owned_path, int timeout_seconds);

#endif
