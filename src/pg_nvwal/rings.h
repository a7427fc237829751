/*-------------------------------------------------------------------------
 *
 * rings.h
 *	  The commands on a ring directory: list and remove.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RINGS_H
#define NVWAL_RINGS_H

#include "pg_nvwal/options.h"

extern int command_list(const Options *options);
extern int command_remove(const Options *options);

#endif
