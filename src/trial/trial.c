/*-------------------------------------------------------------------------
 *
 * trial.c
 *	  Judge the settings as a start would, without starting.
 *
 * For a setting that is computed at run time, "postgres -C" does all that a start does up to the
 * creation of shared memory: it reads the configuration, loads the libraries and calls their
 * request hooks.  It also takes the lock file, so pg_nvwal runs it in a scratch data directory.
 * This file adds the checks that a start makes later, calling the same functions where it can.
 *
 * A FATAL error means that the server would not start.  A WARNING means that it would, but
 * without its ring or without one of its settings.
 *
 * Never change to the real data directory here.  At exit the server removes "postmaster.pid" from
 * its working directory, and the real one may belong to a running server.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "access/twophase.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "common/controldata_utils.h"
#include "libpq/hba.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/server.h"
#include "postmaster/postmaster.h"
#include "replication/walsender.h"
#include "ring/filesystem.h"
#include "ring/ringfile.h"
#include "running/running.h"
#include "segment/segcheck.h"
#include "settings/settings.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "trial/trial.h"

#define NO_RING_DETAIL "The server would run without a ring, so commits would wait for fsync."

static bool
is_trial(void)
{
	return answer_option(TRIAL_DATA_DIRECTORY) != NULL;
}

/*
 * "postgres -C" hides all but FATAL errors.  We turn warnings on only while nvwal's own code runs,
 * so that other libraries' warnings stay hidden.
 */
static void
show_warnings(bool show)
{
	SetConfigOption("log_min_messages", show ? "warning" : "fatal", PGC_SUSET, PGC_S_OVERRIDE);
}

/*
 * Point SSL settings at the real data directory, if their relative paths work only from there.  The
 * scratch directory has no link for a path such as "../server.key".
 */
static void
redirect_ssl_files(void)
{
	static const char *const names[] = {"ssl_ca_file",	"ssl_cert_file",	  "ssl_crl_dir",
										"ssl_crl_file", "ssl_dh_params_file", "ssl_key_file"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		const char *value = GetConfigOption(names[i], false, false);
		const char *path = psprintf("%s/%s", answer_option(TRIAL_DATA_DIRECTORY), value);

		if (value[0] != '\0' && !is_absolute_path(value) && access(value, F_OK) != 0 &&
			access(path, F_OK) == 0)
			SetConfigOption(names[i], path, PGC_POSTMASTER, PGC_S_OVERRIDE);
	}
}

/*
 * Called from _PG_init(), before nvwal's settings are defined.  If pg_nvwal only asked for a file
 * or a list to be parsed, answer and exit.
 */
void
trial_begin(void)
{
	const char *file = answer_option(TRIAL_PARSE_FILE);
	const char *list = answer_option(TRIAL_SPLIT_LIST);

	if (!is_trial())
		return;
	show_warnings(true);
	if (file != NULL)
		parse_configuration(file, answer_option(TRIAL_DATA_DIRECTORY));
	if (list != NULL)
		parse_library_list(list);
	if (file != NULL || list != NULL)
		proc_exit(0);

	redirect_ssl_files();
	answer_record(RECORD_LOADED, NULL, NULL);
	if (!server->has_hook)
		answer_record(RECORD_LACKS_HOOK, NULL, NULL);
}

void
trial_end_of_init(void)
{
	if (is_trial())
		show_warnings(false);
}

/* On a frozen filesystem this blocks until pg_nvwal gives up and kills us. */
static void
wait_for_device(const char *directory)
{
	answer_record(RECORD_PROBING, NULL, NULL);
	(void) filesystem_try_write(directory);
	answer_record(RECORD_PROBED, NULL, NULL);
}

/*
 * Warn if the directory has no room for a ring.  A start removes the cluster's old rings first, so
 * those count as free space.  They are recognized only by the system identifier in their names.
 */
static void
judge_free_space(const char *directory)
{
	const char *prefix = psprintf(UINT64_FORMAT "-", GetSystemIdentifier());
	int count = 0;
	const RingEntry *entries = ringfile_list(directory, &count);
	struct statvfs fs;
	struct stat st;
	uint64 room;

	/* ramfs, and tmpfs without a limit, report no blocks at all. */
	if (statvfs(directory, &fs) != 0 || fs.f_blocks == 0)
		return;
	room = (uint64) fs.f_bavail * fs.f_frsize;
	for (int i = 0; i < count; i++)
		if (!entries[i].orphan &&
			strncmp(last_dir_separator(entries[i].path) + 1, prefix, strlen(prefix)) == 0 &&
			stat(entries[i].path, &st) == 0)
			room += st.st_size;

	/* The file is a little larger than the ring. */
	if (room <= (uint64) settings.size_mb << 20)
		ereport(WARNING,
				errmsg("ring directory \"%s\" has no room for a ring of %d MB", directory,
					   settings.size_mb),
				errdetail(NO_RING_DETAIL), errhint("Lower \"nvwal.size\" or free some space."));
}

/*
 * Check the ring directory.  An error that would only leave a real start without a ring is reported
 * as a WARNING.
 */
static void
judge_directory(void)
{
	MemoryContext context = CurrentMemoryContext;

	answer_set_subject("nvwal.directory");
	PG_TRY();
	{
		const char *directory = directory_or_ancestor();

		cache_flush_check_environment(settings.medium->store);
		if (answer_option(TRIAL_PROBE_DEVICE) != NULL)
		{
			wait_for_device(directory);
			answer_set_subject("nvwal.directory nvwal.medium");
			directory_check_medium(directory, settings.medium);
			answer_set_subject("nvwal.directory");
			judge_free_space(directory);
		}
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		if (directory_error_stops_start(error->sqlerrcode))
			PG_RE_THROW();
		FlushErrorState();
		error->elevel = WARNING;
		error->detail = error->detail ? psprintf("%s  " NO_RING_DETAIL, error->detail) :
										NO_RING_DETAIL;
		answer_set_subject(NULL);
		ThrowErrorData(error);
	}
	PG_END_TRY();
}

/*
 * Why the settings would keep even a sound ring inactive, or NULL.  The wording is that of
 * nvwal_status.inactive_reason.
 */
static const char *
find_inactive_reason(void)
{
	if (!settings.wants_ring)
		return settings.missing_hook_reason;
	if (!settings.enabled)
		return "nvwal.enabled is off";
	if (!XLogIsNeeded())
		return "wal_level is minimal";
	if (!fullPageWrites && !path_exists(STANDBY_SIGNAL_FILE))
		return "full_page_writes is off";
	return NULL;
}

/* Core makes these two checks only once the server has begun to start. */
static void
judge_core_files(void)
{
	if (answer_option(TRIAL_READ_HBA) != NULL && !load_hba())
		ereport(FATAL, errmsg("could not load \"%s\"", HbaFileName));
	if (path_exists(RECOVERY_SIGNAL_FILE) && !path_exists(STANDBY_SIGNAL_FILE) &&
		recoveryRestoreCommand[0] == '\0')
		ereport(FATAL, errmsg("there is a recovery.signal file, but no \"restore_command\""),
				errhint("Set \"restore_command\", or remove the file."));
}

static void
require_at_least(const char *name, int value, int on_primary)
{
	if (value < on_primary)
		ereport(FATAL, errmsg("\"%s\" is %d, which is lower than on the primary", name, value),
				errhint("Set it to at least %d.", on_primary));
}

/* Core makes this check as recovery begins, in CheckRequiredParameterValues(). */
static void
judge_hot_standby(void)
{
	const ControlFileData *control;
	bool crc_ok;

	if (!EnableHotStandby ||
		!(path_exists(STANDBY_SIGNAL_FILE) || path_exists(RECOVERY_SIGNAL_FILE)))
		return;
	control = get_controlfile(DataDir, &crc_ok);
	require_at_least("max_connections", MaxConnections, control->MaxConnections);
	require_at_least("max_worker_processes", max_worker_processes, control->max_worker_processes);
	require_at_least("max_wal_senders", max_wal_senders, control->max_wal_senders);
	require_at_least("max_prepared_transactions", max_prepared_xacts, control->max_prepared_xacts);
	require_at_least("max_locks_per_transaction", max_locks_per_xact, control->max_locks_per_xact);
}

/* Called in the request hook.  The order is that of a real start. */
void
trial_judge_settings(void)
{
	char *scratch_directory = DataDir;
	const char *inactive_reason;

	if (!is_trial())
		return;
	show_warnings(true);

	/* The checks need the real data directory.  The working directory stays the scratch one. */
	DataDir = pstrdup(answer_option(TRIAL_DATA_DIRECTORY));
	checkDataDir();

	if (settings.wants_ring)
	{
		watchdog_require();
		judge_directory();
	}
	answer_set_subject("nvwal.write_method");
	if (server->has_hook)
		segcheck_write_method(&segment_setup);

	answer_set_subject("nvwal.directory");
	inactive_reason = find_inactive_reason();
	if (inactive_reason != NULL)
		ereport(WARNING, errmsg("nvwal would use no ring, because %s", inactive_reason),
				errdetail("Commits would wait for fsync."));
	answer_set_subject(NULL);
	judge_core_files();
	judge_hot_standby();

	DataDir = scratch_directory;
	show_warnings(false);
}
