/*-------------------------------------------------------------------------
 *
 * shmem.h
 *	  Request and allocate one module's shared memory with a single function.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SHMEM_H
#define NVWAL_SHMEM_H

#include "miscadmin.h"
#include "storage/shmem.h"

/*
 * Call this from both shmem_request_hook and shmem_startup_hook.  In the first it requests the
 * space, and returns NULL.  In the second it returns the memory, zeroed.  Native atomics need no
 * other initialization.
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
