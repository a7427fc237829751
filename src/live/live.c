/*-------------------------------------------------------------------------
 *
 * live.c
 *	  The ring's shared memory, locks and wait events.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>

#include "live/errand.h"
#include "live/live.h"
#include "live/writer_support.h"
#include "port/compat.h"
#include "port/shmem.h"
#include "settings/settings.h"
#include "storage/ipc.h"
#include "utils/wait_event.h"

LiveRing *nvwal_shared;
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
live_mapped_buffers(void)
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

/*
 * Set up the shared memory, locks and wait events for the ring.  This is called twice, first from
 * shmem_request_hook and then from shmem_startup_hook.  No other process exists yet, so it takes
 * no lock.
 */
void
live_share(void)
{
	nvwal_shared = errand_share(sizeof(LiveRing));
	if (settings.wants_ring && settings.writer->shared_size > 0)
		nvwal_ring.shared = errand_share(settings.writer->shared_size);
	if (settings.ring_is_replaceable)
		nextring_share();
	health_share();
	ring_host_share();
	if (process_shmem_requests_in_progress)
	{
		RequestNamedLWLockTranche("NvwalWrite", 1); /* only to name a wait event */
		RequestNamedLWLockTranche("NvwalState", 1);
		RequestNamedLWLockTranche("NvwalCopy", 1);
		RequestNamedLWLockTranche("NvwalDrained", 1);
		return;
	}

	nvwal_file = &nvwal_shared->file;
	nvwal_ring.host = &ring_host;
	nvwal_ring.store = settings.medium->store;
	nvwal_ring.positions = &nvwal_shared->positions;
	nvwal_ring.health = &nvwal_shared->health;
	nvwal_state_lock = &GetNamedLWLockTranche("NvwalState")->lock;
	nvwal_copy_lock = &GetNamedLWLockTranche("NvwalCopy")->lock;
	nvwal_drained_lock = &GetNamedLWLockTranche("NvwalDrained")->lock;
	nvwal_wait.write = PG_WAIT_LWLOCK | GetNamedLWLockTranche("NvwalWrite")->lock.tranche;
	nvwal_wait.persist = WaitEventExtensionNew("NvwalPersist");
	nvwal_wait.marker = WaitEventExtensionNew("NvwalMarker");
	nvwal_wait.drain = WaitEventExtensionNew("NvwalDrain");
}
