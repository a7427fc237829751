/*-------------------------------------------------------------------------
 *
 * watchdog.c
 *	  A background worker that looks after the ring once a second.
 *
 * It notices when the ring file or the marker is deleted or damaged.  It drains the ring
 * where there is no WAL writer: on a standby, and once a stop has begun.  It also
 * reads mapped segments ahead.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "port/fileops.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "server/drain.h"
#include "server/lifecycle.h"
#include "server/watchdog.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"

#define INTERVAL_MS 1000

static void
tend_ring(void)
{
	static XLogRecPtr touched_at;
	XLogRecPtr durable = ring_durable_upto(&nvwal_ring);
	RingState state = lifecycle_check_files();

	/* Stores need not change the file's time, and rsync would take it for unchanged. */
	if (durable != touched_at)
		touch_file(nvwal_file.fd);
	touched_at = durable;

	if (state != STATE_ACTIVE)
		lifecycle_deactivate(state);
	if (RecoveryInProgress())
		drain_committed();
}

void
nvwal_watchdog_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();

	while (!ShutdownRequestPending)
	{
		/*
		 * Do not queue behind an activation.  A wait for a lock misses the
		 * postmaster's death, and if the holder died too we would never exit.
		 */
		if (ring_is_active())
			tend_ring();
		if (!RecoveryInProgress())
			segwrite_prefault();
		pgstat_report_stat(false);

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, INTERVAL_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	}

	/* A stop waits for every backend, and may be cut short before its own drain. */
	XLogFlushPersisted();

	/* Ask to be restarted, which a postmaster that is shutting down ignores. */
	proc_exit(1);
}

void
watchdog_register(void)
{
	BackgroundWorker worker = {
		.bgw_name = "nvwal watchdog",
		.bgw_type = "nvwal watchdog",
		.bgw_flags = BGWORKER_SHMEM_ACCESS,
		.bgw_start_time = BgWorkerStart_PostmasterStart,
		.bgw_restart_time = 1,
		.bgw_library_name = "nvwal",
		.bgw_function_name = "nvwal_watchdog_main",
	};

	RegisterBackgroundWorker(&worker);
}
