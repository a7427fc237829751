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
#include "miscadmin.h"
#include "patched/patched.h"
#include "port/hook.h"
#include "running/running.h"
#include "settings/settings.h"
#include "startup/startup.h"
#include "stats/stats.h"
#include "storage/ipc.h"
#include "trial/trial.h"
#include "unpatched/unpatched.h"

PG_MODULE_MAGIC;

const Server *server;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

/*
 * Request or set up the shared memory of each part of nvwal, except what running_share() covers.
 * Both shared memory hooks call this: see shmem_share().
 */
static void
share_memory(void)
{
	lifecycle_share();
	commit_share();
	repair_share();
	stats_share();
	server->share();
}

/* Our shmem_request_hook. */
static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	trial_judge_settings();
	running_share();
	share_memory();
}

/*
 * Our shmem_startup_hook.  It runs before anything reads pg_wal, also in single-user mode and in
 * the restart after a backend's crash.
 */
static void
start_up(void)
{
	/*
	 * Making the new ring needs the memory from running_share().  The other parts come last,
	 * because some of them depend on that ring.
	 */
	running_share();
	startup_handle_rings();
	share_memory();
	if (next_startup_hook != NULL)
		next_startup_hook();
}

/*
 * Choose the code for a server with or without the core hook, and install it.  This must change
 * no file, because "postgres -C" runs it too, even beside a running server.
 */
void
_PG_init(void)
{
	/* This symbol is weak, so its address is null in a minor release that lacks it. */
	if (&GetXLogInsertEndRecPtr == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this minor release of PostgreSQL is too old for nvwal"),
				errhint("Use PostgreSQL %s, which nvwal was built for.", PG_VERSION));
	server = patched_has_hook() ? &patched_server : &unpatched_server;

	/* If we were not preloaded, the SQL functions raise an error that says so. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	trial_begin();
	settings_define();
	server->install();
	page_images_install();
	statements_install();
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = start_up;
	trial_end_of_init();
}
