/*-------------------------------------------------------------------------
 *
 * shmem.c
 *	  The module's shared memory, locks and wait events.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/mman.h>

#include "miscadmin.h"
#include "segment/verify.h"
#include "server/hints.h"
#include "server/settings.h"
#include "server/shmem.h"
#include "server/stats.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/wait_event.h"

NvwalShared *nvwal_shared;
LWLock *nvwal_state_lock;
LWLock *nvwal_copy_lock;
WaitEvents nvwal_wait;
Ring nvwal_ring;
RingFile nvwal_file;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static Size
writer_size(void)
{
	return settings.wants_ring && settings.writer->shared_size != NULL ?
			   CACHELINEALIGN(settings.writer->shared_size((uint64) settings.size_mb << 20)) :
			   0;
}

/* The WAL buffers, if it is for us to supply them and they are not the ring. */
static Size
buffers_size(void)
{
	return settings.buffer_pages > 0 && !settings.writer->is_buffers ?
			   (Size) (settings.buffer_pages + 1) * XLOG_BLCKSZ :
			   0;
}

static int
verified_pages(void)
{
	return settings.writer->is_buffers ? settings.buffer_pages : 0;
}

static void
unmap_buffers(int code, Datum pages)
{
	munmap(DatumGetPointer(pages), (Size) settings.buffer_pages * XLOG_BLCKSZ);
}

/* Core asks for these before it runs our hook. */
char *
shmem_allocate_buffers(void)
{
	bool found;
	char *pages;

	if (buffers_size() > 0)
	{
		pages = ShmemInitStruct("nvwal WAL buffers", buffers_size(), &found);
		return pages + (TYPEALIGN(XLOG_BLCKSZ, pages) - (uintptr_t) pages);
	}

	/* They were to be the ring, so shared memory has no room for them. */
	pages = mmap(NULL, (Size) settings.buffer_pages * XLOG_BLCKSZ, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		ereport(FATAL, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("could not map %d MB of WAL buffers: %m", settings.size_mb),
				errhint("Lower \"nvwal.size\"."));
	on_shmem_exit(unmap_buffers, PointerGetDatum(pages));
	return pages;
}

static void
request_shmem(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(CACHELINEALIGN(sizeof(NvwalShared)) + stats_shmem_size() +
						   verify_shmem_size(verified_pages()) + PG_CACHE_LINE_SIZE /* hints.c */);
	RequestAddinShmemSpace(writer_size() + buffers_size());
	RequestNamedLWLockTranche("NvwalWrite", 1); /* a gate's waits are shown as a lock's */
	RequestNamedLWLockTranche("NvwalState", 1);
	RequestNamedLWLockTranche("NvwalCopy", 1);
}

/* Runs before there is any other process, so it needs no lock. */
static void
init_shmem(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();

	nvwal_shared = ShmemInitStruct("nvwal", sizeof(NvwalShared), &found);
	memset(nvwal_shared, 0, sizeof(NvwalShared));
	pg_atomic_init_u64(&nvwal_shared->positions.persisted, InvalidXLogRecPtr);
	pg_atomic_init_u64(&nvwal_shared->positions.drained, InvalidXLogRecPtr);
	pg_atomic_init_u32(&nvwal_shared->state, nvwal_ring.writer ? STATE_WAITING : STATE_NO_RING);
	hints_shmem_init();
	segwrite_shmem_init(&nvwal_shared->segments);
	verify_shmem_init(verified_pages());
	SpinLockInit(&nvwal_shared->upstream_mutex);
	nvwal_ring.positions = &nvwal_shared->positions;
	nvwal_ring.health = &nvwal_shared->health;
	if (writer_size() > 0)
	{
		nvwal_ring.shared = ShmemInitStruct("nvwal writer", writer_size(), &found);
		memset(nvwal_ring.shared, 0, writer_size());
	}

	nvwal_state_lock = &GetNamedLWLockTranche("NvwalState")->lock;
	nvwal_copy_lock = &GetNamedLWLockTranche("NvwalCopy")->lock;
	nvwal_wait.write = PG_WAIT_LWLOCK | GetNamedLWLockTranche("NvwalWrite")->lock.tranche;
	nvwal_wait.persist = WaitEventExtensionNew("NvwalPersist");
	nvwal_wait.marker = WaitEventExtensionNew("NvwalMarker");
	stats_shmem_init();
}

void
shmem_install_hooks(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_shmem;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = init_shmem;
}
