/*-------------------------------------------------------------------------
 *
 * watchdog.c
 *	  A background worker that looks after the ring.
 *
 * It switches the ring on and off.  Once a second it notices when the ring file or the marker is
 *deleted or damaged.  It drains the ring where there is no WAL writer: on a standby, and once a
 *stop has begun.  It also reads mapped segments ahead.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "port/fileops.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "server/drain.h"
#include "server/lifecycle.h"
#include "server/settings.h"
#include "server/watchdog.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#define INTERVAL_MS 1000

/* A primary that has lost its standby cannot survive a reboot until this has passed. */
#define STANDBY_INTERVAL_MS 50

static volatile sig_atomic_t server_is_stopping;

static void
on_sigterm(int signal, siginfo_t *info, void *context)
{
	if (info->si_pid == PostmasterPid)
		server_is_stopping = true;
	ShutdownRequestPending = true;
	SetLatch(MyLatch);
}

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
	struct sigaction terminate = {.sa_sigaction = on_sigterm, .sa_flags = SA_SIGINFO | SA_RESTART};
	TimestampTz tended_at = 0;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	sigaction(SIGTERM, &terminate, NULL);
	BackgroundWorkerUnblockSignals();

	while (!ShutdownRequestPending)
	{
		TimestampTz now = GetCurrentTimestamp();
		bool minds_standby = medium_needs_standby(settings.medium) && !RecoveryInProgress();

		lifecycle_adjust();
		if (!minds_standby || now < tended_at ||
			TimestampDifferenceExceeds(tended_at, now, INTERVAL_MS))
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
			tended_at = now;
		}

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 minds_standby ? STANDBY_INTERVAL_MS : INTERVAL_MS, PG_WAIT_EXTENSION);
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

	/* Status 1 asks for a restart, and is logged as a fault. */
	proc_exit(server_is_stopping ? 0 : 1);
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
