/*-------------------------------------------------------------------------
 *
 * preflight.c
 *	  Find out what a start would make of a cluster's settings.
 *
 * The server program and the module judge every value themselves: see src/trial/trial.c.  This
 * file runs that trial, and turns its messages into findings that name a file and line.
 *
 * The caller must be in the data directory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pg_nvwal/pg_nvwal.h"
#include "pg_nvwal/preflight.h"

static const char *
join_sentences(const char *first, const char *second)
{
	return psprintf("%s%s%s", first, first[0] && second[0] ? "  " : "", second);
}

static void
add_finding(Preflight *preflight, Finding finding)
{
	Finding **link = &preflight->findings;

	while (*link != NULL)
		link = &(*link)->next;
	*link = palloc(sizeof(Finding));
	**link = finding;
	if (finding.stops_start && preflight->refusal == NULL)
		preflight->refusal = *link;
}

/* Does the message have a CONTEXT line from core, rather than the one that the trial adds? */
static bool
has_core_context(const Message *message)
{
	return message->context[0] != '\0' &&
		   strncmp(message->context, TRIAL_CONTEXT, strlen(TRIAL_CONTEXT)) != 0;
}

static void
add_message(Preflight *preflight, const Options *options, const Message *message, bool stops_start)
{
	const char *place = has_core_context(message) ? psprintf("See %s.", message->context) :
													sources_of_message(options, message);

	add_finding(preflight, (Finding){stops_start, message->text,
									 join_sentences(message->detail, place), message->hint});
}

/*
 * Is this message, though not FATAL, a reason why the trial failed?
 *
 * Core reports each error in a configuration file at level LOG, and then fails with a summary.
 * "skipping missing" is no error: include_if_exists logs it.  Once nvwal is loaded, the only file
 * still to be read is pg_hba.conf, whose errors have a context.  A line with no severity was
 * written straight to stderr.
 */
static bool
is_error(const Message *message, bool preloads_nvwal)
{
	if (strcmp(message->severity, "LOG") == 0)
		return preloads_nvwal ? has_core_context(message) :
								strstr(message->text, "skipping missing") == NULL;
	return strcmp(message->severity, "") == 0 && !preloads_nvwal;
}

/* Turn the trial's log into findings.  Leave out core's summary of errors already listed. */
static void
add_messages(Preflight *preflight, const Options *options, const ScratchRun *run)
{
	const bool has_failed = run->status != 0;

	for (const Message *message = run->messages; message != NULL; message = message->next)
		if (strcmp(message->severity, "FATAL") == 0 || strcmp(message->severity, "PANIC") == 0)
		{
			if (preflight->refusal == NULL || strstr(message->text, "contains errors") == NULL)
				add_message(preflight, options, message, true);
			return;
		}
		else if (has_failed && is_error(message, preflight->preloads_nvwal))
			add_message(preflight, options, message, true);
		else if (!has_failed && strcmp(message->severity, "WARNING") == 0 &&
				 preflight->preloads_nvwal)
			add_message(preflight, options, message, false);

	if (has_failed && preflight->refusal == NULL)
		add_finding(preflight,
					(Finding){true,
							  psprintf("the server failed as it loaded its libraries: %s",
									   wait_result_to_str(run->status)),
							  sources_of_settings(options, "shared_preload_libraries"), ""});
}

static bool
run_trial(const Options *options, int flags, ScratchRun *run)
{
	const char *settings[4] = {psprintf("config_file=%s", config_file())};
	int count = 1;

	if (flags & PREFLIGHT_PROBE_DEVICE)
		settings[count++] = TRIAL_PROBE_DEVICE "=on";
	if (flags & PREFLIGHT_READ_HBA)
		settings[count++] = TRIAL_READ_HBA "=on";
	return scratch_run(options, config_arguments(), settings, SCRATCH_WITH_CONFIGURATION, run);
}

/* Returns a sentence on why the trial cannot be run, or NULL if it can. */
static const char *
find_obstacle(const Options *options)
{
	const char *server = program_path(options, "postgres");
	struct stat st;

	if (access(server, X_OK) != 0)
		return psprintf("The settings were not checked, because \"%s\" cannot be run: %m.", server);
	if (stat(".", &st) != 0 || st.st_uid == 0 || st.st_uid != geteuid())
		return "The settings were not checked, because that takes the user that runs the server and owns the data directory.";
	if (config_file() == NULL)
		return "The settings were not checked, because the configuration was not found.  Give the directory of postgresql.conf to -D.";
	return NULL;
}

Preflight
preflight_run(const Options *options, int flags)
{
	Preflight preflight = {.not_checked = find_obstacle(options)};
	ScratchRun run;

	if (preflight.not_checked != NULL)
		return preflight;
	if (!run_trial(options, flags, &run))
		return (Preflight){
			.not_checked =
				"The settings were not checked, because no temporary directory could be made.  Set TMPDIR to a writable directory."};

	/*
	 * The ring's device hung when it was probed.  That is only a warning, so run the trial again
	 * without the probe, to check the other settings.
	 */
	if (run.timed_out && scratch_has_record(&run, RECORD_PROBING) &&
		!scratch_has_record(&run, RECORD_PROBED))
	{
		preflight = preflight_run(options, flags & ~PREFLIGHT_PROBE_DEVICE);
		add_finding(&preflight,
					(Finding){false, "the device of the ring directory is stalled",
							  join_sentences("The server would run without a ring, or wait for the device if commits are in one.",
											 sources_of_settings(options, "nvwal.directory")),
							  "Check the device, and whether its filesystem is frozen."});
		return preflight;
	}
	if (run.timed_out)
		return (Preflight){
			.not_checked =
				psprintf("The settings were not checked, because the server did not answer in %d seconds.  Check the devices of pg_wal and of the ring.",
						 SCRATCH_TIMEOUT_SECONDS)};

	preflight.preloads_nvwal = scratch_has_record(&run, RECORD_LOADED);
	preflight.lacks_hook = scratch_has_record(&run, RECORD_LACKS_HOOK);
	add_messages(&preflight, options, &run);
	return preflight;
}
