/*-------------------------------------------------------------------------
 *
 * current_ring.c
 *	  The state of the server's ring, which the rest of this folder works on.
 *
 * current_ring.h describes these variables, and running_share() sets them up.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>

#include "running/current_ring.h"
#include "settings/settings.h"
#include "storage/ipc.h"

CurrentRing *nvwal_shared;
LWLock *nvwal_state_lock;
LWLock *nvwal_copy_lock;
LWLock *nvwal_drained_lock;
WaitEvents nvwal_wait;
Ring nvwal_ring;
RingFile *nvwal_file;

static void
unmap_buffers(int code, Datum pages)
{
	munmap(DatumGetPointer(pages), (Size) settings.mapped_pages * XLOG_BLCKSZ);
}

/*
 * Return the memory that serves as the WAL buffers in mode mapped.  That is the ring's mapping,
 * or anonymous shared memory of the same size if no ring could be made.
 */
char *
current_ring_mapped_buffers(void)
{
	char *pages;

	if (nvwal_ring.writer != NULL)
		return nvwal_ring.data;
	pages = mmap(NULL, (Size) settings.mapped_pages * XLOG_BLCKSZ, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		ereport(FATAL, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("could not map %d MB of WAL buffers: %m", settings.size_mb),
				errhint("Lower \"nvwal.size\"."));
	on_shmem_exit(unmap_buffers, PointerGetDatum(pages));
	return pages;
}
