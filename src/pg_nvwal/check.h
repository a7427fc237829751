/*-------------------------------------------------------------------------
 *
 * check.h
 *	  The check command: can this build run that cluster?
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CHECK_H
#define NVWAL_CHECK_H

#include "pg_nvwal/options.h"

/* The server would start, but without its ring or without one of its settings. */
#define EXIT_NOT_AS_CONFIGURED 2

extern int command_check(const Options *options);

#endif
