/*-------------------------------------------------------------------------
 *
 * nvwal.c
 *	  Durable commits into a small, fast ring, with pg_wal written in the background.
 *
 * This file plugs the module into the server.  docs/design.md explains the whole.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commit/commit.h"
#include "fmgr.h"
#include "lifecycle/lifecycle.h"
#include "lost/lost.h"
#include "miscadmin.h"
#include "recovery/names.h"
#include "segment/segcheck.h"
#include "segment/segwrite.h"
#include "segment/verify.h"
#include "settings/settings.h"
#include "standby/standby.h"
#include "start/start.h"
#include "stats/stats.h"
#include "storage/ipc.h"

PG_MODULE_MAGIC;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

/* Each subject has its own shared memory. */
static void
share_memory(void)
{
	void (*next_hook)(void) = process_shmem_requests_in_progress ? next_request_hook :
																   next_startup_hook;

	if (next_hook != NULL)
		next_hook();
	live_share();
	lifecycle_share();
	commit_share();
	repair_share();
	stats_share();
	segwrite_share();
	verify_share(settings.writer->is_buffers ? settings.buffer_pages : 0);
}

static void
checkpointed(bool startup)
{
	if (startup)
	{
		startup_archive_replayed_segments();
		repair_recovery_ended();
		lifecycle_end_of_recovery();
	}
	else
		lifecycle_checkpoint();
}

static void
release(WalProviderRelease reason)
{
	switch (reason)
	{
		case WAL_PROVIDER_FLUSH:
			drain_wait(pg_atomic_read_u64(&nvwal_shared->positions.persisted));
			break;
		case WAL_PROVIDER_SHUTDOWN:
			lifecycle_deactivate(STATE_STOPPED);
			break;
		case WAL_PROVIDER_END_OF_STREAM:
			standby_end_of_stream();
			break;
		case WAL_PROVIDER_PAGE_IMAGES_OFF:
			/* A standby's own setting counts from its promotion, when we hear of it again. */
			if (GetWALInsertionTimeLineIfSet() != 0)
				lifecycle_images_off(GetXLogInsertRecPtr());
			break;
	}
}

static WalProviderCallbacks callbacks = {
	.shmem_init = startup_shmem_init,
	.shmem_detach = newring_detach,
	.flushed = drain_flushed,
	.accept_commit = commit_accept,
	.persist = commit_persist,
	.persisted = visibility_get_position,
	.read = reader_read,
	.checkpointed = checkpointed,
	.release = release,
	.write = segwrite_write,
	.flush_received = standby_flush,
	.replaying = replay_before,
	.sync_received = drain_standby,
	.slot_prefix = SIGN_PREFIX,
	.identified = upstream_identified,
	.hold_recovery = repair_holds_recovery,
	.end_recovery = repair_end_recovery,
};

/* Touches no file: "postgres -C" runs this beside a live server. */
void
_PG_init(void)
{
	if (&WalProviderApiVersion == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("nvwal needs a server with the WAL provider hook"),
				errhint(
					"Build one with \"make postgres\" in nvwal's source, or see \"Your own build\" in its docs/setup.md."));
	if (WalProviderApiVersion != WAL_PROVIDER_API_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("nvwal was built for version %d of the WAL provider hook, but the server has version %d",
					   WAL_PROVIDER_API_VERSION, WalProviderApiVersion),
				errhint("Rebuild the server and nvwal from the same release of nvwal."));
	if (&GetXLogInsertEndRecPtr == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this minor release of PostgreSQL is too old for nvwal"),
				errhint("Use PostgreSQL %s, which nvwal was built for.", PG_VERSION));

	/* The SQL functions explain themselves if we were not preloaded. */
	if (!process_shared_preload_libraries_in_progress)
		return;
	if (WalProvider != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("another WAL provider is already loaded"),
				errhint("Keep only one of them in \"shared_preload_libraries\"."));

	settings_define();
	next_request_hook = shmem_request_hook;
	next_startup_hook = shmem_startup_hook;
	shmem_request_hook = shmem_startup_hook = share_memory;
	if (settings.wants_ring || segment_setup.method == WRITE_MMAP)
		watchdog_register();
	callbacks.buffer_pages = settings.buffer_pages;
	callbacks.write_mode = segwrite_mode(settings.wants_ring && settings.writer->is_buffers);
	RegisterWalProvider(&callbacks);
}
