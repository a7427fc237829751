/*-------------------------------------------------------------------------
 *
 * pg_nvwal.h
 *	  The commands of pg_nvwal.  Each returns the program's exit status.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PG_NVWAL_H
#define NVWAL_PG_NVWAL_H

#include "pg_nvwal/options.h"

/* advise.c */
extern int advise_command(const Options *options);

/* check.c */

/* The server would start, but without its ring or without one of its settings. */
#define EXIT_NOT_AS_CONFIGURED 2

extern int check_command(const Options *options);

/* probe.c */
extern int probe_command(const Options *options);

/* rings.c */
extern int rings_list_command(const Options *options);
extern int rings_remove_command(const Options *options);

/* cluster.c */
extern int cluster_status_command(const Options *options);
extern int cluster_drain_command(const Options *options);
extern int cluster_discard_command(const Options *options);

#endif
