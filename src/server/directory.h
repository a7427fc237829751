/*-------------------------------------------------------------------------
 *
 * directory.h
 *	  Check the ring directory.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_DIRECTORY_H
#define NVWAL_DIRECTORY_H

#include "ring/medium.h"

extern char *directory_ancestor_in_memory(const char *setting);
extern char *directory_resolve(const char *setting);
extern FilesystemProbe directory_probe(const char *directory);
extern void directory_check_medium(const char *directory, const Medium *medium);
extern char *directory_prepare(void);

#endif
