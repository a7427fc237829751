/*-------------------------------------------------------------------------
 *
 * status.c
 *	  The status command: what would a start of this cluster do about its ring?
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "pg_nvwal/child.h"
#include "pg_nvwal/pg_nvwal.h"
#include "port/fileops.h"
#include "recovery/control.h"
#include "recovery/recovery.h"
#include "ring/contents.h"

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
 * Work out what a start would do about the ring.  The preflight tells whether the server has the
 * hook.  With --ring, this is not treated as a start, since a start would not use that file.
 */
static void
examine_for_start(ClusterState *state, Cluster *cluster, const Preflight *preflight)
{
	cluster->starting = cluster->ring_file == NULL;
	cluster->is_dry_run = true;
	cluster->lacks_hook = preflight->lacks_hook;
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
status_find_refusal(const Options *options, const Preflight *preflight)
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

	cluster = cluster_enter(options, true);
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
status_command(const Options *options)
{
	Cluster cluster = cluster_enter(options, true);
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
	 * nvwal.discard_ring, that lets the start go on.  If a ring may have been missed, leave it to
	 * the code below to report the state "unknown".
	 */
	if (preflight.refusal != NULL && !cluster_may_have_missed_a_ring(&state) &&
		(state.action != ACTION_REFUSE || !config_is_known()))
		return print_bad_settings(options, &state, preflight.refusal);
	explain_preflight(options, &preflight);

	if (state.action != ACTION_REFUSE && state.continuing_count > 0)
	{
		print_status(options, &state, "in_ring",
					 psprintf("ring file \"%s\" continues the WAL of this restore; start the server with nvwal, or run \"pg_nvwal drain\"",
							  state.continuing[0].ring.path));
		return EXIT_NEEDS_NVWAL;
	}
	switch (state.action)
	{
		case ACTION_START:
			if (cluster_may_have_missed_a_ring(&state))
			{
				strlcpy(last_hint, MISSED_RING_HINT, sizeof(MISSED_RING_HINT));
				print_status(options, &state, "unknown", MISSED_RING_MESSAGE);
				return EXIT_UNKNOWN;
			}
			if (state.has_discard_note)
			{
				print_status(options, &state, "discarding",
							 "a ring was discarded; start the server with nvwal, so that it takes a new timeline");
				return EXIT_NEEDS_NVWAL;
			}
			print_status(options, &state, "clean",
						 "no commits are in a ring; any server can open this cluster");
			return EXIT_OK;
		case ACTION_APPLY:
			print_status(options, &state, "in_ring",
						 contents_is_empty(&state.ring) ?
							 "the ring is empty, but the marker still names it; start the server with nvwal, or run \"pg_nvwal drain\"" :
							 "commits are in the ring; start the server with nvwal, or run \"pg_nvwal drain\"");
			return EXIT_NEEDS_NVWAL;
		case ACTION_SET_ASIDE:
			print_status(options, &state, "restored",
						 "the data directory was restored or reset, so the ring will not be applied; \"pg_nvwal drain\" removes the marker");
			return EXIT_NEEDS_NVWAL;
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
			return EXIT_NEEDS_NVWAL;
		case ACTION_REPAIR:
			print_status(options, &state, "repairing",
						 "the ring was lost; start the server with nvwal, to repair this node by streaming");
			return EXIT_NEEDS_NVWAL;
		default:
			break;
	}
	refusal_report(&state, DEBUG1);
	print_status(options, &state, "refused", last_message);
	return EXIT_REFUSED;
}
