/*-------------------------------------------------------------------------
 *
 * advise.h
 *	  The advise command: would a ring help here?
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_ADVISE_H
#define NVWAL_ADVISE_H

#include "pg_nvwal/options.h"

extern int command_advise(const Options *options);

#endif
