/*-------------------------------------------------------------------------
 *
 * probe.h
 *	  The probe command: which medium a directory is, and what a persist costs.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PROBE_H
#define NVWAL_PROBE_H

#include "pg_nvwal/options.h"

extern int command_probe(const Options *options);

#endif
