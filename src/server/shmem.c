/*-------------------------------------------------------------------------
 *
 * shmem.c
 *	  The module's shared memory, locks and wait events.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "segment/verify.h"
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

static void
request_shmem(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(CACHELINEALIGN(sizeof(NvwalShared)) + stats_shmem_size() +
						   verify_shmem_size(settings_buffer_pages()));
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
	pg_atomic_init_u32(&nvwal_shared->state, nvwal_ring.base ? STATE_WAITING : STATE_NO_RING);
	segwrite_shmem_init(&nvwal_shared->segments);
	verify_shmem_init(settings_buffer_pages());
	SpinLockInit(&nvwal_shared->upstream_mutex);
	nvwal_ring.positions = &nvwal_shared->positions;

	nvwal_state_lock = &GetNamedLWLockTranche("NvwalState")->lock;
	nvwal_copy_lock = &GetNamedLWLockTranche("NvwalCopy")->lock;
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
