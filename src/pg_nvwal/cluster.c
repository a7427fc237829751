/*-------------------------------------------------------------------------
 *
 * cluster.c
 *	  The commands on a cluster: status, drain and discard.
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
#include "pg_nvwal/child.h"
#include "pg_nvwal/cluster.h"
#include "pg_nvwal/config.h"
#include "pg_nvwal/elog.h"
#include "pg_nvwal/output.h"
#include "pg_nvwal/pg_nvwal.h"
#include "pg_nvwal/sources.h"
#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/discard.h"
#include "recovery/recovery.h"
#include "recovery/refusal.h"
#include "ring/contents.h"

#define UNKNOWN_SUMMARY \
	"there is no marker, but the configuration was not found or does not parse, so the ring directory was not searched"
#define UNKNOWN_HINT \
	"Give the directory of postgresql.conf to -D, or name the ring directory with --directory."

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
static Cluster
enter_cluster(const Options *options, bool predict_start)
{
	Cluster cluster = {.ring_file = options->ring_file, .archiving = true};
	struct stat st;
	bool crc_ok;

	if (options->data_directory == NULL)
		ereport(FATAL, errmsg("no data directory specified"), errhint("Use -D, or set PGDATA."));
	cluster.ring_directory = config_ring_directory(options);
	cluster.has_conninfo = predict_start && config_value("primary_conninfo") != NULL;
	cluster.ring_may_vanish = predict_start && config_value("nvwal.on_lost_ring") != NULL &&
							  pg_strcasecmp(config_value("nvwal.on_lost_ring"), "discard") == 0;
	if (predict_start && config_value("nvwal.discard_ring") != NULL)
		(void) header_parse_nonce(config_value("nvwal.discard_ring"), &cluster.discard_nonce);

	/* Looking up a setting runs "postgres -C", so skip these unless this is a restore. */
	if (access(psprintf("%s/" RECOVERY_SIGNAL_FILE, options->data_directory), F_OK) == 0)
	{
		cluster.has_target = predict_start && has_recovery_target();
		cluster.medium = medium_in_configuration();
	}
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
 * After a crash, another process can get the server's pid.  In a container that is often this
 * program or its parent, so rule those out, as pg_ctl does.  Also rule out a process whose
 * working directory is not the data directory.
 */
static bool
may_be_server(long pid)
{
	return pid > 0 && pid != getpid() && pid != getppid() && kill((pid_t) pid, 0) == 0 &&
		   !is_other_directory(psprintf("/proc/%ld/cwd", pid));
}

/* The server's pid, or 0.  A copied postmaster.pid names another directory. */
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

static char *
lsn_text(XLogRecPtr lsn)
{
	return lsn ? psprintf("%X/%X", LSN_FORMAT_ARGS(lsn)) : NULL;
}

static void
print_status(const Options *options, const ClusterState *state, const char *state_name,
			 const char *summary)
{
	const RingFile *ring = &state->ring;
	bool has_range = state->action == ACTION_APPLY;
	XLogRecPtr wal_end = state->timeline ? walscan(state->cluster->control, state->timeline,
												   has_range ? unconstify(RingFile *, ring) : NULL,
												   WALSCAN_NO_LIMIT, true)
											   .last_record_end :
										   0;

	output_begin(options->json);
	output_text("state", state_name);
	output_text("summary", summary);
	output_text("detail", last_detail);
	output_text("hint", last_hint);
	output_text("ring_file", ring->path);
	output_text("nonce", state->nonce ? psprintf(NONCE_FORMAT, NONCE_ARG(state->nonce)) : NULL);
	output_text("medium",
				state->marker_condition == MARKER_OK ? media[state->marker.medium].name : NULL);
	output_text("start_lsn", lsn_text(has_range ? ring->start : 0));
	output_text("end_lsn", lsn_text(has_range ? ring->end : 0));
	if (has_range || state->action == ACTION_START)
		output_number("undrained_bytes",
					  has_range && ring->end > ring->start ? ring->end - ring->start : 0);
	else
		output_text("undrained_bytes", NULL);
	if (wal_end != InvalidXLogRecPtr)
		output_number("timeline", state->timeline);
	else
		output_text("timeline", NULL);
	output_text("wal_end_lsn", lsn_text(wal_end));
	output_end();
}

/*
 * Could there be a ring that we did not look for?  If a crashed cluster has lost its marker, only
 * a search of the ring directory finds the ring, and we may not know that directory.
 */
static bool
may_have_missed_a_ring(const ClusterState *state)
{
	return state->action == ACTION_START && !control_is_stopped(state->cluster->control) &&
		   !state->has_discard_note && state->cluster->ring_directory == NULL &&
		   state->cluster->ring_file == NULL && !config_is_known();
}

/* Work out what a start would do about the ring.  The preflight tells whether it has the hook. */
static void
examine_for_start(ClusterState *state, Cluster *cluster, const Preflight *preflight)
{
	cluster->starting = cluster->ring_file == NULL;
	cluster->is_dry_run = true;
	cluster->cannot_steer_recovery = preflight->lacks_hook;
	recovery_examine(state, cluster);
}

/* Is there a directory in pg_replslot that stops a server without nvwal? */
static bool
needs_nvwal(void)
{
	return path_exists(MARKER_DIR) || path_exists(REPAIR_GUARD_DIR) ||
		   path_exists(DISCARD_GUARD_DIR);
}

/* For "check": why the state of this stopped cluster would stop a start, or NULL. */
const Finding *
cluster_find_refusal(const Options *options, const Preflight *preflight)
{
	static Finding refusal;
	Cluster cluster;
	ClusterState state;

	if (!preflight->preloads_nvwal)
	{
		if (!needs_nvwal())
			return NULL;
		refusal =
			(Finding){true, "this cluster needs nvwal to start, but does not preload it",
					  sources_of_settings(options, "shared_preload_libraries"),
					  "Add nvwal to \"shared_preload_libraries\", or see \"pg_nvwal status\"."};
		return &refusal;
	}

	cluster = enter_cluster(options, true);
	examine_for_start(&state, &cluster, preflight);
	if (state.action == ACTION_REFUSE)
	{
		refusal_report(&state, DEBUG1);
		refusal = (Finding){true, pstrdup(last_message), pstrdup(last_detail), pstrdup(last_hint)};
	}
	recovery_close(&state);
	return state.action == ACTION_REFUSE ? &refusal : NULL;
}

/* Set the detail and the hint that print_status() shows. */
static void
set_explanation(const char *detail, const char *hint)
{
	ereport(DEBUG1, errmsg_internal("status"), errdetail_internal("%s", detail),
			errhint("%s", hint));
}

/*
 * Report that the settings would stop a start.  The ring is still described, since "drain" can
 * apply it whatever the settings are.
 */
static int
print_bad_settings(const Options *options, const ClusterState *state, const Finding *refusal)
{
	set_explanation(refusal->detail,
					psprintf("%s%s\"pg_nvwal check\" lists what is wrong.%s", refusal->hint,
							 refusal->hint[0] != '\0' ? "  " : "",
							 state->action == ACTION_APPLY ?
								 "  The ring is intact, and \"pg_nvwal drain\" can move its commits to pg_wal." :
								 ""));
	print_status(options, state, "refused", refusal->message);
	return EXIT_REFUSED;
}

/* Add a detail if the settings were not checked, or if nvwal is needed but not preloaded. */
static void
explain_preflight(const Options *options, const Preflight *preflight)
{
	if (preflight->not_checked != NULL)
		set_explanation(preflight->not_checked, "");
	else if (!preflight->preloads_nvwal && needs_nvwal())
		set_explanation(psprintf("The configuration does not preload nvwal, so a start with it would fail.  %s",
								 sources_of_settings(options, "shared_preload_libraries")),
						"Add nvwal to \"shared_preload_libraries\".");
}

int
cluster_status_command(const Options *options)
{
	Cluster cluster = enter_cluster(options, true);
	ClusterState state = {.cluster = &cluster, .action = ACTION_REFUSE};
	long pid = cluster_server_pid();
	Preflight preflight = {
		.not_checked =
			"The settings were not checked, because a start would not use this ring file."};

	if (pid != 0 && note_exists(note_read(NOTE_REPAIR, 0)))
	{
		state.timeline = Max(note_read(NOTE_REPAIR, 0).timeline, control_timeline(cluster.control));
		print_status(options, &state, "repairing",
					 psprintf("the server is running, with pid %ld, and is under repair by streaming; see its log",
							  pid));
		return EXIT_RUNNING;
	}
	if (pid != 0)
	{
		print_status(options, &state, "running",
					 psprintf("the server is running, with pid %ld; query nvwal_status", pid));
		return EXIT_RUNNING;
	}

	/*
	 * Give up root, which could read a ring that the server cannot.  But not if the command line
	 * names a ring file or directory: a rescue may need root's access.
	 */
	if (options->ring_file == NULL && options->ring_directory == NULL && !child_become_owner("."))
		file_error("become the owner of", options->data_directory);
	if (options->ring_file == NULL)
		preflight = preflight_run(options, PREFLIGHT_READ_HBA);
	examine_for_start(&state, &cluster, &preflight);

	/*
	 * If both the ring and the settings would stop a start, report the ring.  But if the
	 * configuration could not be read, report that: it may hold a setting, such as
	 * nvwal.discard_ring, that lets the start go on.
	 */
	if (preflight.refusal != NULL && !may_have_missed_a_ring(&state) &&
		(state.action != ACTION_REFUSE || !config_is_known()))
		return print_bad_settings(options, &state, preflight.refusal);
	explain_preflight(options, &preflight);

	if (state.action != ACTION_REFUSE && state.continuing_count > 0)
	{
		print_status(options, &state, "in_ring",
					 psprintf("ring file \"%s\" continues the WAL of this restore; start the server with nvwal, or run \"pg_nvwal drain\"",
							  state.continuing[0].ring.path));
		return EXIT_IN_RING;
	}
	switch (state.action)
	{
		case ACTION_START:
			if (may_have_missed_a_ring(&state))
			{
				strlcpy(last_hint, UNKNOWN_HINT, sizeof(UNKNOWN_HINT));
				print_status(options, &state, "unknown", UNKNOWN_SUMMARY);
				return EXIT_UNKNOWN;
			}
			if (state.has_discard_note)
			{
				print_status(options, &state, "discarding",
							 "a ring was discarded; start the server with nvwal, so that it takes a new timeline");
				return EXIT_IN_RING;
			}
			print_status(options, &state, "clean",
						 "no commits are in a ring; any server can open this cluster");
			return EXIT_OK;
		case ACTION_APPLY:
			print_status(options, &state, "in_ring",
						 contents_is_empty(&state.ring) ?
							 "the ring is empty, but still bound; start the server with nvwal, or run \"pg_nvwal drain\"" :
							 "commits are in the ring; start the server with nvwal, or run \"pg_nvwal drain\"");
			return EXIT_IN_RING;
		case ACTION_SET_ASIDE:
			print_status(options, &state, "restored",
						 "the data directory was restored or reset, so the ring will not be applied; \"pg_nvwal drain\" unbinds it");
			return EXIT_IN_RING;
		case ACTION_DISCARD:
			if (state_ring_is_volatile(&state))
				print_status(options, &state, "volatile_lost",
							 "the volatile ring is gone; start the server with nvwal, or run \"pg_nvwal discard\"");
			else if (!state.has_discard_note)
				print_status(options, &state, "discarding",
							 psprintf("the ring is lost; a start will discard it, as \"%s\" says",
									  state.nonce == cluster.discard_nonce ? "nvwal.discard_ring" :
																			 "nvwal.on_lost_ring"));
			else
				print_status(options, &state, "discarding",
							 "a discard was cut short; start the server with nvwal, or run \"pg_nvwal discard\" again");
			return EXIT_IN_RING;
		case ACTION_REPAIR:
			print_status(options, &state, "repairing",
						 "the ring was lost; start the server with nvwal, to repair this node by streaming");
			return EXIT_IN_RING;
		default:
			break;
	}
	refusal_report(&state, DEBUG1);
	print_status(options, &state, "refused", last_message);
	return EXIT_REFUSED;
}

static void
refuse_running(const char *detail)
{
	ereport(FATAL, errmsg("the server is running"), errdetail("%s", detail),
			errhint("Stop it first.  A running server drains with \"SELECT nvwal_drain()\"."));
}

/*
 * Is the ring locked by a server that runs in this data directory?  That server may be in another
 * container, with other pids and paths, so compare the directory's inode.
 */
static bool
ring_is_in_use_here(const RingFile *ring)
{
	RingOwner here;

	return ring->condition == RING_LOCKED && ring->has_header &&
		   header_identify_owner(".", &here) && here.inode == ring->header.owner.inode &&
		   here.birth_time == ring->header.owner.birth_time && !path_exists(BACKUP_LABEL_FILE);
}

static void
preview(const ClusterState *state)
{
	if (state->action == ACTION_DISCARD)
		discard_preview(state);
	else if (state->action == ACTION_APPLY || state->continuing_count > 0)
		printf("The ring is intact, so it would be drained and nothing would be lost.\n");
	else
		printf("No commits are in a ring that this cluster needs, so nothing would be lost.\n");
	printf("Nothing was changed.\n");
}

/* The drain and discard commands, which differ in what loss the operator accepts. */
static int
settle(const Options *options, bool discard)
{
	Cluster cluster = enter_cluster(options, false);
	ClusterState state;
	struct stat st;
	long pid = cluster_server_pid();

	if (stat(".", &st) != 0 || st.st_uid != geteuid())
		ereport(FATAL, errmsg("only the owner of the data directory can change it"),
				errhint("Run pg_nvwal as the user that runs the server."));
	if (pid != 0)
		refuse_running(psprintf("Its pid is %ld.", pid));
	if (discard)
		cluster.consent = options->force	   ? CONSENT_FORCE :
						  options->accept_loss ? CONSENT_LOSS :
												 CONSENT_IF_NO_OTHER_COPY;
	recovery_examine(&state, &cluster);

	if (ring_is_in_use_here(&state.ring))
		refuse_running(
			"A process holds the lock of its ring.  If this is a snapshot of a running server, use \"nvwal.discard_ring\".");
	if (state.action == ACTION_DISCARD && !discard && state_ring_is_volatile(&state))
		ereport(FATAL,
				errmsg("volatile ring file \"%s\" is gone, so there is nothing to drain",
					   state.ring.path),
				errhint("Accept the loss of the last commits with \"pg_nvwal discard\"."));

	if (may_have_missed_a_ring(&state))
		ereport(FATAL, errmsg(UNKNOWN_SUMMARY), errhint(UNKNOWN_HINT));
	if (options->ring_file != NULL && state.action != ACTION_APPLY &&
		state.action != ACTION_REFUSE && state.continuing_count == 0)
		ereport(FATAL, errmsg("cannot apply ring file \"%s\"", options->ring_file),
				errdetail("%s",
						  state.ring.condition != RING_OK ?
							  state.ring.problem :
							  "The data directory was restored, reset or has gone on, and the ring does not continue its pg_wal."),
				errhint(
					"For a restore, first copy the segments that were not archived into pg_wal."));
	if (options->dry_run && state.action != ACTION_REFUSE)
	{
		preview(&state);
		return EXIT_OK;
	}

	recovery_carry_out(&state);
	if (discard && state.action == ACTION_APPLY)
		printf("The ring was intact, so it was drained and nothing was lost.\n");
	printf("No commits are in a ring%s.\n",
		   state.action == ACTION_START && state.continuing_count == 0 ? "" : " now");
	if (state_needs_new_timeline(&state))
		printf("Start this cluster with nvwal, so that its new WAL is on a new timeline.\n");
	return EXIT_OK;
}

int
cluster_drain_command(const Options *options)
{
	return settle(options, false);
}

int
cluster_discard_command(const Options *options)
{
	return settle(options, true);
}
