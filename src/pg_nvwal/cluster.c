/*-------------------------------------------------------------------------
 *
 * cluster.c
 *	  Enter a data directory, and find out whether its server runs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "common/controldata_utils.h"
#include "common/file_perm.h"
#include "pg_nvwal/pg_nvwal.h"
#include "port/fileops.h"
#include "recovery/control.h"

/* Does the configuration set a recovery target? */
static bool
has_recovery_target(void)
{
	static const char *const names[] = {"recovery_target", "recovery_target_lsn",
										"recovery_target_name", "recovery_target_time",
										"recovery_target_xid"};

	for (size_t i = 0; i < lengthof(names); i++)
		if (config_value(names[i]) != NULL)
			return true;
	return false;
}

/* The medium that the configuration names, or NULL. */
static const Medium *
medium_in_configuration(void)
{
	const char *name = config_value("nvwal.medium");

	for (uint32 i = 0; name != NULL && i < media_count; i++)
		if (pg_strcasecmp(name, media[i].name) == 0)
			return &media[i];
	return NULL;
}

/*
 * Go to the data directory, and read its control file.  With "predict_start", also read the
 * settings that only a server acts on, such as primary_conninfo and nvwal.discard_ring.
 */
Cluster
cluster_enter(const Options *options, bool predict_start)
{
	Cluster cluster = {.ring_file = options->ring_file, .archiving = true};
	struct stat st;
	bool is_restore;
	bool crc_ok;

	if (options->data_directory == NULL)
		ereport(FATAL, errmsg("no data directory specified"), errhint("Use -D, or set PGDATA."));
	cluster.ring_directory = config_ring_directory(options);
	cluster.has_conninfo = predict_start && config_value("primary_conninfo") != NULL;
	cluster.discards_lost_ring = predict_start && config_value("nvwal.on_lost_ring") != NULL &&
								 pg_strcasecmp(config_value("nvwal.on_lost_ring"), "discard") == 0;
	if (predict_start && config_value("nvwal.discard_ring") != NULL)
		(void) header_parse_nonce(config_value("nvwal.discard_ring"), &cluster.discard_nonce);

	/* Looking up a setting runs "postgres -C", so skip these where they cannot matter. */
	is_restore = access(psprintf("%s/" RECOVERY_SIGNAL_FILE, options->data_directory), F_OK) == 0;
	cluster.has_target = is_restore && predict_start && has_recovery_target();
	if (is_restore || cluster.has_conninfo)
		cluster.medium = medium_in_configuration();
	if (chdir(options->data_directory) != 0 || stat(".", &st) != 0)
		file_error("enter data directory", options->data_directory);
	if (!path_exists("global/pg_control"))
		ereport(FATAL, errmsg("\"%s\" is not a data directory", options->data_directory),
				errhint("Name the directory that holds global/pg_control."));
	SetDataDirectoryCreatePerm((int) st.st_mode);
	umask(pg_mode_mask);

	cluster.control = get_controlfile(".", &crc_ok);
	if (!crc_ok || cluster.control->pg_control_version != PG_CONTROL_VERSION)
		ereport(FATAL,
				errmsg("the control file is damaged, or not from PostgreSQL %s", PG_MAJORVERSION),
				errhint("Use the pg_nvwal of the cluster's major version."));
	return cluster;
}

static bool
is_other_directory(const char *path)
{
	struct stat other;
	struct stat here;

	return stat(path, &other) == 0 && stat(".", &here) == 0 &&
		   (other.st_dev != here.st_dev || other.st_ino != here.st_ino);
}

/*
 * Could this pid, from postmaster.pid, still be the server's?  After a crash, another process can
 * get that pid.  In a container that is often this program or its parent, so rule those out, as
 * pg_ctl does.  Also rule out a process whose working directory is not the data directory.
 */
static bool
may_be_server(long pid)
{
	return pid > 0 && pid != getpid() && pid != getppid() && kill((pid_t) pid, 0) == 0 &&
		   !is_other_directory(psprintf("/proc/%ld/cwd", pid));
}

/*
 * The pid of the server that runs in the current directory, or 0 if there is none.  Ignore a
 * postmaster.pid that names another data directory, since it was copied from there.
 */
long
cluster_server_pid(void)
{
	FILE *file = fopen("postmaster.pid", "re");
	char line[MAXPGPATH];
	long pid = 0;

	if (file == NULL && errno != ENOENT)
		file_error("open file", "postmaster.pid");
	if (file == NULL)
		return 0;

	/* In single-user mode, the pid is stored as a negative number. */
	if (fgets(line, sizeof(line), file) != NULL)
		pid = labs(strtol(line, NULL, 10));
	if (fgets(line, sizeof(line), file) != NULL)
	{
		line[strcspn(line, "\n")] = '\0';
		if (is_other_directory(line))
			pid = 0;
	}
	fclose(file);
	return may_be_server(pid) ? pid : 0;
}

/*
 * Could there be a ring that we did not look for?  If a crashed cluster has lost its marker, only
 * a search of the ring directory finds the ring, and we may not know that directory.
 */
bool
cluster_may_have_missed_a_ring(const ClusterState *state)
{
	return state->action == ACTION_START && !control_is_stopped(state->cluster->control) &&
		   !state->has_discard_note && state->cluster->ring_directory == NULL &&
		   state->cluster->ring_file == NULL && !config_is_known();
}
