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

#include "fmgr.h"
#include "miscadmin.h"
#include "segment/segcheck.h"
#include "segment/segwrite.h"
#include "server/alter.h"
#include "server/commit.h"
#include "server/drain.h"
#include "server/lifecycle.h"
#include "server/newring.h"
#include "server/reader.h"
#include "server/repair.h"
#include "server/replay.h"
#include "server/rowlocks.h"
#include "server/settings.h"
#include "server/shmem.h"
#include "server/standby.h"
#include "server/startup.h"
#include "server/stats.h"
#include "server/upstream.h"
#include "server/watchdog.h"

PG_MODULE_MAGIC;

static void
on_event(WalProviderEvent event)
{
	switch (event)
	{
		case WAL_PROVIDER_END_OF_RECOVERY:
			repair_recovery_ended();
			lifecycle_end_of_recovery();
			break;
		case WAL_PROVIDER_SHUTDOWN:
			lifecycle_deactivate(STATE_STOPPED);
			break;
		case WAL_PROVIDER_END_OF_STREAM:
			standby_end_of_stream();
			break;
		case WAL_PROVIDER_BUFFERS_FULL:
			if (ring_is_active() && settings.writer->is_buffers)
				stats_add(STAT_RING_FULL, 1);
			break;
		case WAL_PROVIDER_DETACH:
			newring_detach();
			break;
		case WAL_PROVIDER_CHECKPOINT:
			lifecycle_checkpoint();
			break;
		case WAL_PROVIDER_PAGE_IMAGES_OFF:
			/* A standby's own setting counts from its promotion, when we hear of it again. */
			if (GetWALInsertionTimeLineIfSet() != 0)
				lifecycle_images_off(GetXLogInsertRecPtr());
			break;
		case WAL_PROVIDER_WRITING:
			drain_begin();
			break;
	}
}

static void
on_flushed(XLogRecPtr upto, TimeLineID timeline)
{
	if (AmWalReceiverProcess())
		standby_flushed(upto, timeline);
	else
	{
		drain_measure(upto);
		drain_note(upto);
	}
}

static const WalProviderCallbacks callbacks = {
	.buffer_pages = settings_buffer_pages,
	.shmem_init = startup_shmem_init,
	.event = on_event,
	.persist = commit_persist,
	.persisted = commit_persisted,
	.flushed = on_flushed,
	.read = reader_read,
	.received = standby_received,
	.persist_received = standby_persist,
	.write_mode = segwrite_mode,
	.write = segwrite_write,
	.replaying = replay_before,
	.sync_received = drain_standby,
	.identified = upstream_identified,
	.connected = upstream_connected,
	.hold_recovery = repair_holds_recovery,
	.end_recovery = repair_end_recovery,
	.owns_slot = repair_owns_slot,
	.locking_row = rowlocks_note,
	.committed = commit_finish,
};

/* Touches no file: "postgres -C" runs this beside a live server. */
void
_PG_init(void)
{
	if (&WalProviderApiVersion == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("nvwal needs a server with the WAL provider hook"),
				errhint("Build one with \"make postgres\" in nvwal's source, or apply its patches/%s.patch to your own build.",
						PG_MAJORVERSION));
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

	settings_define(alter_check);
	shmem_install_hooks();
	if (settings.wants_ring || segment_setup.method == WRITE_MMAP)
		watchdog_register();
	RegisterWalProvider(&callbacks);
}
