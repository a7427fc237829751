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

extern int command_check(const Options *options);

#endif
