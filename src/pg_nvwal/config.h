/*-------------------------------------------------------------------------
 *
 * config.h
 *	  Ask the server program for a cluster's settings.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_CONFIG_H
#define NVWAL_CONFIG_H

#include "pg_nvwal/options.h"

extern const char *configured_value(const Options *options, const char *name);
extern const char *configured_ring_directory(const Options *options);

#endif
