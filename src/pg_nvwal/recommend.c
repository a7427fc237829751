/*-------------------------------------------------------------------------
 *
 * recommend.c
 *	  Choose among the forecasts of the advise command, and print them with their settings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "pg_nvwal/recommend.h"
#include "pg_nvwal/pg_nvwal.h"
#include "port/server.h"

/* Core's default for max_worker_processes.  With fewer, none may be left for the watchdog. */
#define ENOUGH_WORKERS 8

#define MAX_SETTINGS 16

/* Moving pg_wal does as well as a ring if it has this share of the ring's gain. */
#define AS_GOOD 0.9

/* Settings whose "value" keeps commits from using a ring, and the value to suggest instead. */
static const struct
{
	const char *name;
	const char *value;
	const char *remedy;
} obstacles[] = {
	{"wal_level", "minimal", "replica"},
	{"full_page_writes", "off", "on"},
	{"nvwal.enabled", "off", "on"},
	{"nvwal.use_ring", "off", "on"},
};

/*
 * Does the setting have this value?  "postgres -C" prints core's settings in a canonical form, but
 * a module's as they were written.  So accept the other spellings of "off".
 */
static bool
setting_is(const char *name, const char *value)
{
	static const char *const off[] = {"off", "of", "false", "fals", "fal",
									  "fa",	 "f",  "no",	"n",	"0"};
	const char *found = config_value(name);

	for (size_t i = 0; found != NULL && i < lengthof(off); i++)
		if (strcmp(value, "off") == 0 && pg_strcasecmp(found, off[i]) == 0)
			return true;
	return found != NULL && pg_strcasecmp(found, value) == 0;
}

static int
setting_number(const char *name, int otherwise)
{
	const char *found = config_value(name);

	return found != NULL ? (int) strtol(found, NULL, 10) : otherwise;
}

static bool
has_load(const Advice *advice)
{
	return advice->workload.why_unknown == NULL;
}

/* The name of a setting that is off, so that commits already wait for no disk; or NULL. */
static const char *
find_unsafe_setting(void)
{
	if (setting_is("fsync", "off"))
		return "fsync";
	return setting_is("synchronous_commit", "off") ? "synchronous_commit" : NULL;
}

/* The configured shared_preload_libraries, with nvwal added if it is missing. */
static const char *
preload_libraries(void)
{
	const char *libraries = config_value("shared_preload_libraries");
	char *rest = libraries ? pstrdup(libraries) : NULL;

	for (char *entry; (entry = strsep(&rest, ",\" \t")) != NULL;)
	{
		const char *slash = last_dir_separator(entry);
		const char *name = slash ? slash + 1 : entry;

		if (strcmp(name, "nvwal") == 0 || strcmp(name, "nvwal.so") == 0)
			return libraries;
	}
	return libraries ? psprintf("%s, nvwal", libraries) : "nvwal";
}

/*
 * Suggest a ring size from 64MB to 256MB.  A flat ring gets 64MB.  A block ring
 * should hold what one client can commit in a second, if each commit takes a sector of 4kB.
 */
static int
ring_megabytes(const Choice *choice)
{
	const int sectors_per_megabyte = 256;
	int megabytes = 64;

	while (!choice->medium->writers[0]->is_buffers && megabytes < 256 &&
		   megabytes * sectors_per_megabyte * choice->commit_seconds < 1)
		megabytes *= 2;
	return megabytes;
}

static const char **
add_setting(const char **next, const char *name, const char *value)
{
	*next++ = name;
	*next++ = value;
	return next;
}

/* Print the settings that the choice needs.  nvwal.size is only a suggestion, so it is optional. */
static void
print_settings(const Advice *advice, const Choice *choice, bool with_size)
{
	const char *pairs[2 * MAX_SETTINGS + 1] = {NULL};
	const char **next = pairs;
	const int workers = setting_number("max_worker_processes", ENOUGH_WORKERS);
	const char *allowed = config_value("nvwal.allow_unpatched");

	if (choice->medium == NULL)
	{
		output_settings("settings", pairs);
		return;
	}
	next = add_setting(next, "shared_preload_libraries", preload_libraries());
	next = add_setting(next, "nvwal.directory", choice->directory);
	next = add_setting(next, "nvwal.medium", choice->medium->name);
	if (with_size)
		next = add_setting(next, "nvwal.size", psprintf("%dMB", ring_megabytes(choice)));
	if (!advice->has_hook && !choice->needs_hook)
	{
		const int connections = setting_number("max_connections", 100);
		const bool is_set_up = allowed != NULL && !setting_is("nvwal.allow_unpatched", "off");

		next = add_setting(next, "nvwal.allow_unpatched", "on");

		/* If nvwal is already allowed here, assume that max_connections was raised for it then. */
		next = add_setting(next, "max_connections",
						   psprintf("%d", connections + (is_set_up ? 0 : MAX_PLACEHOLDERS)));
	}
	if (workers < ENOUGH_WORKERS)
		next = add_setting(next, "max_worker_processes", CppAsString2(ENOUGH_WORKERS));
	for (size_t i = 0; i < lengthof(obstacles); i++)
		if (setting_is(obstacles[i].name, obstacles[i].value))
			next = add_setting(next, obstacles[i].name, obstacles[i].remedy);
	output_settings("settings", pairs);
}

/*
 * Is the choice's gain worthwhile?  Without a usable sample, go by the devices, unless commits
 * would not use the ring or do not wait for a disk anyway.
 */
static bool
helps(const Advice *advice, const Choice *choice)
{
	if (has_load(advice))
		return Max(choice->gain.throughput, choice->gain.response) >= WORTHWHILE_GAIN;
	if ((advice->waits_for_standby && !advice->has_hook && !choice->needs_hook) ||
		find_unsafe_setting() != NULL)
		return false;
	return Max(choice->gain_loop, choice->gain_inserts) >= WORTHWHILE_GAIN;
}

/* Does this choice lose no commit in a power cut, without counting on another machine? */
static bool
is_safe_alone(const Choice *choice)
{
	return choice->medium->loss != LOSS_IS_EXPECTED && !medium_needs_standby(choice->medium);
}

/* The fastest safe choice that helps, or else stock. */
static const Choice *
find_best_choice(const Advice *advice)
{
	const Choice *best = &advice->choices[0];

	for (const Choice *choice = best + 1; choice < advice->choices + advice->count; choice++)
		if (is_safe_alone(choice) && helps(advice, choice) &&
			(best->medium == NULL || choice->gain.throughput > best->gain.throughput))
			best = choice;
	return best;
}

static const char *
remark_on(const Advice *advice, const Choice *choice)
{
	if (choice->medium == NULL)
		return "Stock PostgreSQL.  Each gain below is a multiple of its speed.";
	if (medium_needs_standby(choice->medium))
		return "It needs the core hook, and a synchronous standby on another machine.  The gain is over stock with such a standby, and assumes a disk like this one there.";
	if (!helps(advice, choice))
		return "nvwal would not help here.";
	if (choice->medium->loss == LOSS_IS_EXPECTED)
		return "A reboot or a power cut loses the last commits.";
	return NULL;
}

static void
print_workload(const Workload *workload)
{
	output_text("basis", workload->why_unknown ? "devices" : "workload");
	if (workload->why_unknown != NULL)
		return;
	output_decimal("active_sessions", workload->active);
	output_decimal("commit_share", workload->committing / workload->active);
	output_decimal("standby_share", workload->replicating / workload->active);
	output_decimal("lock_share", workload->blocked / workload->active);
	output_decimal("with_clients", workload->with_clients);
	output_decimal("cpu_share", workload->busy_cpus / workload->cpus);
	output_decimal("commits_per_s", workload->commits_per_second);
	output_decimal("wal_mb_per_s", workload->wal_bytes_per_second / (1024 * 1024));
}

/* Say what the forecast rests on, and what to expect of the recommended choice. */
static void
note_forecast(StringInfo notes, const Advice *advice, const Choice *best)
{
	const Workload *load = &advice->workload;

	if (has_load(advice))
		appendStringInfo(notes,
						 "The sessions spent %.0f%% of their active time waiting for commits, and %.0f%% waiting for locks.  The CPUs were %.0f%% busy.\n",
						 100 * (load->committing + load->replicating) / load->active,
						 100 * load->blocked / load->active, 100 * load->busy_cpus / load->cpus);
	else
		appendStringInfo(notes, "%s  Until then, this advice has only the devices to go by.\n",
						 load->why_unknown);

	if (best->medium != NULL && has_load(advice))
		appendStringInfo(notes,
						 "Expect about %.1f times the throughput, if the clients send more as soon as they can.  At today's rate, statements would run about %.1f times as fast.\n",
						 best->gain.throughput, best->gain.response);
	else if (best->medium != NULL)
		appendStringInfo(notes,
						 "Clients that only commit would gain %.1f times, and a mix like pgbench's %.1f times.  Most programs gain less, and some gain nothing.\n",
						 Max(best->gain_loop, best->gain_inserts), best->gain_mix);
}

static void
note_settings(StringInfo notes, const Choice *best)
{
	const char *unsafe = find_unsafe_setting();

	if (!config_is_known())
		appendStringInfoString(notes,
							   "The configuration was not found or does not parse, so its settings were not considered.  Give its directory to -D.\n");
	if (unsafe != NULL)
		appendStringInfo(notes,
						 "%s is off, so commits do not wait for the disk now, and a ring cannot make them faster.\n",
						 unsafe);
	for (size_t i = 0; i < lengthof(obstacles); i++)
		if (setting_is(obstacles[i].name, obstacles[i].value))
			appendStringInfo(notes,
							 "%s = %s would keep commits from the ring, and you would gain nothing.%s\n",
							 obstacles[i].name, obstacles[i].value,
							 best->medium == NULL ?
								 "" :
								 "  The settings below change it.  The forecast does not allow for any more WAL that this causes.");
}

/* For a ring on another disk than pg_wal's. */
static void
note_other_disk(StringInfo notes, const Choice *best)
{
	appendStringInfo(notes,
					 "If \"%s\" is on a cloud instance's own NVMe, it is wiped when the instance stops or its host fails.  If the server has crashed too, its last commits are lost.\n",
					 best->directory);
	appendStringInfo(notes,
					 "Moving pg_wal to that device needs no extension, and would %s: about %.1f times.  But losing the device would then lose the whole cluster, and not only its last commits.\n",
					 best->gain_moved_wal >= AS_GOOD * best->gain.throughput ? "do as well" :
																			   "gain less",
					 best->gain_moved_wal);
}

/* For a server without the hook. */
static void
note_hook(StringInfo notes, const Advice *advice, const Choice *best)
{
	double gain = 1;

	for (int i = 1; i < advice->count; i++)
		if (advice->choices[i].medium->loss != LOSS_IS_EXPECTED)
			gain = Max(gain, advice->choices[i].gain_with_hook);
	if (advice->waits_for_standby)
		appendStringInfo(notes,
						 "Commits wait for a synchronous standby, and without the core hook those do not use the ring.  With the hook, and a ring on both servers, expect about %.1f times the throughput.\n",
						 gain);
	else
		appendStringInfoString(notes,
							   "This server has no core hook, and its commits would be about as fast with one.  The hook adds rings for synchronous replication, standbys and two-phase commits, WAL buffers on persistent memory, and WAL reads from the buffers.\n");
	if (best->medium != NULL)
		appendStringInfo(notes,
						 "Without the hook, nvwal takes up to %d of max_connections.  The settings allow for that; raise it on the standbys first.\n",
						 MAX_PLACEHOLDERS);
}

/* The notes that go with the recommendation.  Each line is one paragraph. */
static char *
gather_notes(const Advice *advice, const Choice *best)
{
	StringInfoData notes;

	initStringInfo(&notes);
	note_forecast(&notes, advice, best);
	note_settings(&notes, best);
	if (best->gain_moved_wal > 0)
		note_other_disk(&notes, best);
	if (!advice->has_hook)
		note_hook(&notes, advice, best);
	return notes.data;
}

static void
print_choice(const Advice *advice, const Choice *choice, const Choice *best, bool json)
{
	output_begin(json);
	output_text("medium", choice->medium ? choice->medium->name : "none");
	output_text("directory", choice->directory);
	output_decimal("commit_us", choice->commit_seconds * 1e6);
	output_decimal("gain", choice->gain_loop);
	output_decimal("gain_8_clients", choice->gain_inserts);
	output_decimal("gain_mix", choice->gain_mix);
	if (choice->medium == NULL)
		print_workload(&advice->workload);
	else if (has_load(advice))
	{
		output_decimal("gain_workload", choice->gain.throughput);
		output_decimal("gain_response", choice->gain.response);
	}
	if (choice->medium != NULL)
		output_flag("helps", helps(advice, choice));
	output_text("survives", choice->medium ? choice->medium->survives : "power loss");
	output_text("remark", remark_on(advice, choice));
	if (json)
	{
		output_flag("recommended", choice == best);
		output_text("notes", choice == best ? gather_notes(advice, best) : NULL);
	}
	print_settings(advice, choice, choice == best);
	output_end();
}

void
recommend_print(const Advice *advice, bool json)
{
	const Choice *best = find_best_choice(advice);

	for (int i = 0; i < advice->count; i++)
	{
		print_choice(advice, &advice->choices[i], best, json);
		if (!json)
			putchar('\n');
	}
	if (json)
		return;

	output_paragraphs(gather_notes(advice, best));
	if (best->medium == NULL)
		printf("Recommendation: keep stock PostgreSQL.\n"
			   "No ring in these directories is both safe in a power cut and %.1f times as fast.\n",
			   WORTHWHILE_GAIN);
	else
		printf("Recommendation: medium %s, the fastest choice that loses no commit in a power cut.\n",
			   best->medium->name);
	print_settings(advice, best, true);
}
