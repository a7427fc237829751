/*-------------------------------------------------------------------------
 *
 * shmem.h
 *	  A subject's own shared memory.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SHMEM_H
#define NVWAL_SHMEM_H

#include "miscadmin.h"
#include "storage/shmem.h"

/*
 * Call this in both of core's hooks for shared memory.  In the first it reserves the room, and
 * returns NULL.  In the second it returns zeros, which are valid native atomics.
 */
static inline void *
shmem_share(const char *name, Size size)
{
	bool found;

	if (!process_shmem_requests_in_progress)
		return memset(ShmemInitStruct(name, size, &found), 0, size);
	RequestAddinShmemSpace(CACHELINEALIGN(size));
	return NULL;
}

#endif
