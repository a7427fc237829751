/*-------------------------------------------------------------------------
 *
 * watchdog.c
 *	  A background worker that looks after the ring.
 *
 * Each time it wakes up, the watchdog drains for queries that have asked (drain_request.c),
 * activates or deactivates the ring (lifecycle.c), replaces it if need be (replace_policy.c), and
 * makes WAL segments ahead of time (next_segments.c).  It lets recovery go on without a stuck
 * walreceiver (stuck_receiver.c).  On an unpatched server, it also polls for the end of recovery,
 * for drains and for checkpoints.
 *
 * Once a second it also checks that the ring's file and the marker are intact, looks for a smart
 * shutdown, and records in the marker how far the ring has been written.  On a standby, which has
 * no WAL writer, it drains the ring then too.  It also removes a ring that a restore has kept
 * (kept_ring.c), and reads segments ahead for write method "mmap".
 *
 * It never waits long for the ring's device: see health.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "port/fileops.h"
#include "port/server.h"
#include "port/timer.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "running/running.h"
#include "segment/segwrite.h"
#include "settings/settings.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/pidfile.h"

#define INTERVAL_MS 1000

/*
 * How often a primary on medium replicated checks that it still has a synchronous standby.  If
 * the standby is gone, the ring may have the only copy of some commits, and a reboot would lose
 * them until the ring is drained.
 */
#define STANDBY_INTERVAL_MS 50

/* How often to wake up while we are waiting for something that can only be polled. */
#define POLL_INTERVAL_MS 10

static volatile sig_atomic_t server_is_stopping;
static bool is_registered;

/* SIGTERM from the postmaster means a shutdown.  From anyone else, it only restarts us. */
static void
on_sigterm(int signal, siginfo_t *info, void *context)
{
	if (info->si_pid == PostmasterPid)
		server_is_stopping = true;
	ShutdownRequestPending = true;
	SetLatch(MyLatch);
}

/*
 * Does postmaster.pid say that the server is stopping?  A smart shutdown sends us no signal until
 * the last session has left, which may be never.
 */
bool
watchdog_sees_stop(void)
{
	FILE *file = AllocateFile("postmaster.pid", "r");
	char line[MAXPGPATH + 1];
	int number = 0;

	if (file == NULL)
		return false;
	while (number < LOCK_FILE_LINE_PM_STATUS && fgets(line, sizeof(line), file) != NULL)
		number++;
	FreeFile(file);
	return number == LOCK_FILE_LINE_PM_STATUS &&
		   strncmp(line, PM_STATUS_STOPPING, strlen(PM_STATUS_STOPPING)) == 0;
}

/* The work on the ring that is done once a second. */
static void
do_periodic_checks(void)
{
	if (ring_is_usable() && watchdog_sees_stop())
		lifecycle_deactivate(STATE_STOPPED);
	lifecycle_check();
	lifecycle_record_written();
	if (ring_is_active() && RecoveryInProgress())
		drain_committed();
}

void
nvwal_watchdog_main(Datum arg)
{
	struct sigaction terminate = {.sa_sigaction = on_sigterm, .sa_flags = SA_SIGINFO | SA_RESTART};
	uint64 next_check_ms = 0;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	sigaction(SIGTERM, &terminate, NULL);
	BackgroundWorkerUnblockSignals();
	drain_request_listen();

	while (!ShutdownRequestPending)
	{
		uint64 now_ms = timer_now() / 1000000;
		bool needs_standby = medium_needs_standby(settings.medium) && !RecoveryInProgress();
		bool polls_soon = server->poll_events();
		long timeout_ms;

		drain_request_serve();
		lifecycle_finish_switch();
		lifecycle_adjust();
		stuck_receiver_leave_behind();
		if (now_ms >= next_check_ms)
		{
			do_periodic_checks();
			kept_ring_remove_if_replayed(false);
			if (server->has_hook && !RecoveryInProgress())
				segwrite_prefault();
			pgstat_report_stat(false);
			next_check_ms = now_ms + INTERVAL_MS;
		}
		polls_soon = replace_policy_step() || polls_soon;

		if (next_segments_prepare())
			timeout_ms = 0;
		else if (polls_soon)
			timeout_ms = POLL_INTERVAL_MS;
		else
			timeout_ms = needs_standby ? STANDBY_INTERVAL_MS : (long) (next_check_ms - now_ms);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout_ms,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			next_check_ms = 0;
			replace_policy_retry_soon();
		}
	}
	replacement_cancel();
	next_segments_abandon();

	/*
	 * On an unpatched server, recovery may have ended since we last polled.  Poll once more, to
	 * remove the notes that are then no longer needed.
	 */
	(void) server->poll_events();

	/*
	 * Deactivate now.  The shutdown has yet to wait for backends and walsenders, and may be cut
	 * short.
	 */
	if (server_is_stopping)
		lifecycle_deactivate(STATE_STOPPED);

	/* Status 1 makes the postmaster restart us.  It also logs that exit, so use 0 at a shutdown. */
	proc_exit(server_is_stopping ? 0 : 1);
}

/*
 * Set "name" to the path of this library, for bgw_library_name.  We may have been preloaded by
 * any path, and the worker must load the same file.  That field is short on 15, so a path that
 * does not fit is replaced by a descriptor in /proc/self/fd, which the worker inherits.
 */
static void
find_own_library(char *name, size_t size)
{
	Dl_info library;
	int fd;

	if (dladdr(&is_registered, &library) == 0)
		elog(FATAL, "could not find the path of nvwal's library");
	if (strlcpy(name, library.dli_fname, size) < size)
		return;
	fd = open(library.dli_fname, O_PATH | O_CLOEXEC);
	if (fd < 0)
		file_error("open file", library.dli_fname);
	snprintf(name, size, "/proc/self/fd/%d", fd);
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
		.bgw_function_name = "nvwal_watchdog_main",
	};
	int before = compat_registered_workers();

	find_own_library(worker.bgw_library_name, sizeof(worker.bgw_library_name));
	RegisterBackgroundWorker(&worker);
	is_registered = compat_registered_workers() > before;
}

/*
 * Refuse to start without the watchdog.  If there is no slot for a worker, core only logs that.
 */
void
watchdog_require(void)
{
	if (!is_registered)
		ereport(FATAL, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("\"max_worker_processes\" leaves no background worker for nvwal's watchdog"),
				errdetail("Without it, nobody would notice that the ring is deleted or damaged."),
				errhint("Raise \"max_worker_processes\", which is %d.", max_worker_processes));
}
