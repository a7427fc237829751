/*-------------------------------------------------------------------------
 *
 * program.h
 *	  Run one of the server's programs.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PROGRAM_H
#define NVWAL_PROGRAM_H

#include "lib/stringinfo.h"
#include "pg_nvwal/options.h"

extern char *program_path(const Options *options, const char *name);
extern bool program_has_hook(const Options *options);
extern bool program_run(const char *const *argv, int stream, StringInfo output);

#endif
