/*-------------------------------------------------------------------------
 *
 * patched.c
 *	  A server that has the core hook.
 *
 * This file connects nvwal to a server that was built with patches/. It registers nvwal as the
 * WAL provider, with a table of callbacks whose contracts are in patches/xlogprovider.h.  It also
 * implements the struct Server for such a server.
 *
 * Core tells nvwal of drains, checkpoints and the end of recovery, so the polling functions here
 * do nothing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commit/commit.h"
#include "patched/patched.h"
#include "port/hook.h"
#include "recovery/names.h"
#include "running/running.h"
#include "segment/segcheck.h"
#include "segment/segread.h"
#include "segment/segwrite.h"
#include "segment/verify.h"
#include "settings/settings.h"
#include "standby/standby.h"
#include "startup/startup.h"

/* Does the running server have the hook?  Raises an error if it has another version of it. */
bool
patched_has_hook(void)
{
	if (&WalProviderApiVersion == NULL)
		return false;
	if (WalProviderApiVersion != WAL_PROVIDER_API_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("nvwal was built for version %d of the WAL provider hook, but the server has version %d",
					   WAL_PROVIDER_API_VERSION, WalProviderApiVersion),
				errhint("Rebuild the server and nvwal from the same release of nvwal."));
	return true;
}

/* The hook's "checkpointed".  "startup" is true at the end of recovery, and false otherwise. */
static void
checkpointed(bool startup)
{
	if (startup)
		startup_recovery_ended(GetWALInsertionTimeLineIfSet());
	else
		lifecycle_checkpoint();
}

static WalProviderCallbacks callbacks = {
	.flushed = drain_after_flush,
	.accept_commit = commit_accept,
	.persist = commit_persist,
	.persisted = visibility_durable_lsn,
	.read = read_wal_for_reader,
	.checkpointed = checkpointed,
	.write = segwrite_write,
	.flush_received = receive_flush,
	.stream_ended = receive_end_of_stream,
	.replaying = replay_before_record,
	.sync_received = drain_standby,
	.slot_prefix = GUARD_DIR_PREFIX,
	.identified = upstream_check,
	.hold_recovery = repair_holds_recovery,
	.end_recovery = repair_end_recovery,
};

static void
install(void)
{
	if (WalProvider != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("another WAL provider is already loaded"),
				errhint("Keep only one of them in \"shared_preload_libraries\"."));

	/* Write method "mmap" needs the watchdog even with no ring: see segwrite_prefault(). */
	if (settings.wants_ring || segment_setup.method == WRITE_MMAP)
		watchdog_register();
	callbacks.buffer_pages = settings.mapped_pages;
	callbacks.write_mode = segwrite_mode(settings.mapped_pages > 0);
	RegisterWalProvider(&callbacks);
}

static void
share(void)
{
	segwrite_share();
	verify_share(settings.mapped_pages);
	if (settings.mapped_pages > 0 && !process_shmem_requests_in_progress)
		XLogUseProvidedBuffers(current_ring_mapped_buffers());
}

static const char *
obstacle(bool is_primary)
{
	return NULL;
}

/*
 * Read from the WAL buffers, or else from the segment: a page is evicted only after it is
 * written.  On a standby the buffers are empty, so this always reads the segment.
 */
static bool
read_page(char *buf, XLogRecPtr lsn, size_t count, TimeLineID timeline)
{
	return WALReadFromBuffers(buf, lsn, count, timeline) == count ||
		   segread_page(buf, lsn, count, timeline);
}

static void
poll_drained(void)
{
}

static bool
poll_events(void)
{
	return false;
}

const Server patched_server = {
	.has_hook = true,
	.install = install,
	.share = share,
	.obstacle = obstacle,
	.await_insertions = XLogWaitForInsertions,
	.read_page = read_page,
	.poll_drained = poll_drained,
	.poll_events = poll_events,
};
