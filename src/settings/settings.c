/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The nvwal.* settings, and the changes that a ring makes to core's settings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "port/compat.h"
#include "port/server.h"
#include "ring/header.h"
#include "segment/segcheck.h"
#include "settings/settings.h"
#include "utils/guc.h"

#define MAX_CHOICES 16
#define MODE_AUTO 0

/* Defaults for core's settings, with a ring that is not the WAL buffers. */
#define PROMPT_DRAIN_DELAY 2 /* milliseconds */
#define STAGED_WAL_BUFFERS (16 * 1024 * 1024)

Settings settings = {.size_mb = 64, .enabled = true, .use_ring = true};

static int medium;
static int mode = MODE_AUTO;
static char *discard_ring;

/* Filled from the table of media.  A choice's value is its place in the list. */
static struct config_enum_entry medium_choices[MAX_CHOICES];
static struct config_enum_entry mode_choices[MAX_CHOICES] = {{"auto", MODE_AUTO, false}};

static const struct config_enum_entry lost_ring_choices[] = {
	{"refuse", LOST_RING_REFUSE, false},
	{"discard", LOST_RING_DISCARD, false},
	{NULL, 0, false},
};

/* The settings whose bad values stop the start, each with a hint on the valid ones. */
static const struct
{
	const char *name;
	const char *hint; /* or NULL to list the choices */
	const struct config_enum_entry *choices;
} checked[] = {
	{"nvwal.enabled", "Use on or off."},
	{"nvwal.use_ring", "Use on or off."},
	{"nvwal.allow_unpatched", "Use on or off."},
	{"nvwal.medium", NULL, medium_choices},
	{"nvwal.size", "Use a size from 1MB to 1GB, such as '64MB'."},
	{"nvwal.mode", NULL, mode_choices},
	{"nvwal.max_writes_in_flight",
	 "Use a number from 1 to " CppAsString2(RING_MAX_WRITES) ", or 0 for the default."},
	{"nvwal.max_undrained_age", "Use a time such as '5s', or 0 for no limit."},
	{"nvwal.discard_ring",
	 "Use the 16 hexadecimal digits that the refusal to start gave, in quotes."},
	{"nvwal.on_lost_ring", NULL, lost_ring_choices},
	{"nvwal.write_method", NULL, write_methods},
	{"nvwal.partial_page_writes", "Use on or off."},
	{"nvwal.assume_persistent_cache", "Use on or off."},
};

static void
add_choice(struct config_enum_entry *choices, const char *name)
{
	int i = 0;

	while (choices[i].name != NULL && strcmp(choices[i].name, name) != 0)
		i++;
	Assert(i < MAX_CHOICES - 1);
	choices[i] = (struct config_enum_entry){name, i, false};
}

static void
list_choices(void)
{
	for (const Medium *row = media; row < media + media_count; row++)
	{
		add_choice(medium_choices, row->name);
		for (int i = 0; i < MAX_WRITERS && row->writers[i] != NULL; i++)
			add_choice(mode_choices, row->writers[i]->mode);
	}
}

static const char *
hint_from(const struct config_enum_entry *choices)
{
	char *text = psprintf("Use %s", choices->name);

	while ((++choices)->name != NULL)
		text = psprintf("%s%s%s", text, choices[1].name ? ", " : " or ", choices->name);
	return psprintf("%s.", text);
}

/*
 * Return the writer for this medium and mode, or raise an error if there is none.  Mode "auto"
 * takes the medium's first writer that this server can use.
 */
static const RingWriter *
writer_for(const Medium *row, const char *mode_name)
{
	const bool is_auto = pg_strcasecmp(mode_name, "auto") == 0;

	Assert(row->writers[0] != NULL);
	for (int i = 0; i < MAX_WRITERS && row->writers[i] != NULL; i++)
		if (is_auto ? server->has_hook || !row->writers[i]->is_buffers :
					  pg_strcasecmp(mode_name, row->writers[i]->mode) == 0)
			return row->writers[i];
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("mode \"%s\" cannot be used with medium \"%s\"", mode_name, row->name),
			errhint("Set \"nvwal.mode\" to auto or %s.", row->writers[0]->mode));
}

/* If a setting cannot work because the server lacks the core hook, say which.  Else NULL. */
static const char *
find_need_for_hook(void)
{
	if (server->has_hook)
		return NULL;
	if (segment_setup.method != WRITE_STOCK)
		return "nvwal.write_method needs the core hook";
	if (segment_setup.partial_page_writes)
		return "nvwal.partial_page_writes needs the core hook";
	if (settings.directory[0] == '\0')
		return NULL;
	if (settings.writer->is_buffers)
		return "nvwal.mode = mapped needs the core hook";
	if (medium_needs_standby(settings.medium))
		return "nvwal.medium = replicated needs the core hook";
	if (!settings.allow_unpatched)
		return "this server lacks the core hook, and nvwal.allow_unpatched is off";
	return NULL;
}

/*
 * Change the default of one of core's integer settings.  A value that the operator has set still
 * wins.  We change the boot value too, because a reload goes back to that if the operator's value
 * is removed.
 */
static void
change_default(const char *name, int value)
{
	((struct config_int *) compat_find_setting(name))->boot_val = value;
	SetConfigOption(name, psprintf("%d", value), PGC_POSTMASTER, PGC_S_DYNAMIC_DEFAULT);
}

/* Change core's defaults to suit mode staged, in which commits are copied to the ring. */
static void
change_core_defaults(void)
{
	/*
	 * This size is a compromise.  While pg_wal's disk stalls, commits go on only until the WAL
	 * buffers are full.  But larger buffers let a bulk writer get further ahead of pg_wal, and
	 * whoever then needs a flush waits for all of that WAL.
	 */
	change_default("wal_buffers", STAGED_WAL_BUFFERS / XLOG_BLCKSZ);

	/* Draining promptly keeps few commits at risk, and readers of drained WAL close behind. */
	change_default("wal_writer_delay", PROMPT_DRAIN_DELAY);
}

static bool
check_discard_ring(char **value, void **extra, GucSource source)
{
	uint64 nonce;

	return (*value)[0] == '\0' || header_parse_nonce(*value, &nonce);
}

/*
 * Define nvwal.directory and nvwal.size.  A reload can change them if the medium's ring can be
 * replaced while the server runs.  Otherwise they need a restart.  They also do if the server
 * starts with no directory, because it is then not set up for any ring.
 */
static void
define_ring_variables(void)
{
	const char *directory = GetConfigOption("nvwal.directory", true, false);
	const bool is_replaceable = media[medium].writers[0]->adopt != NULL && directory != NULL &&
								directory[0] != '\0';
	const GucContext context = is_replaceable ? PGC_SIGHUP : PGC_POSTMASTER;

	DefineCustomStringVariable("nvwal.directory", "Directory for the ring file.",
							   "If empty, there is no ring.", &settings.directory, "", context,
							   GUC_SUPERUSER_ONLY, directory_check_hook, NULL, NULL);
	DefineCustomIntVariable("nvwal.size", "Size of the ring.",
							"In mode \"mapped\" it takes the place of \"wal_buffers\".",
							&settings.size_mb, 64, RING_MIN_SIZE >> 20, RING_MAX_SIZE >> 20,
							context, GUC_UNIT_MB, NULL, NULL, NULL);
}

static void
define_variables(void)
{
	DefineCustomBoolVariable("nvwal.enabled", "Lets the server use its ring.",
							 "While this is off, a crashed cluster needs no ring.",
							 &settings.enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("nvwal.use_ring", "Lets the current transaction commit to the ring.",
							 "If this is off, it waits for pg_wal.", &settings.use_ring, true,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("nvwal.allow_unpatched",
							 "Lets a server without the core hook commit to the ring.",
							 "That relies on internals of PostgreSQL.", &settings.allow_unpatched,
							 false, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("nvwal.medium", "What the ring directory must be on.", NULL, &medium,
							 0, medium_choices, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	define_ring_variables();
	DefineCustomIntVariable("nvwal.max_undrained_age",
							"Age of the oldest undrained commit at which new commits wait for pg_wal.",
							"0 means no limit.", &settings.max_undrained_age, 5000, 0, INT_MAX,
							PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomEnumVariable("nvwal.mode",
							 "Whether the WAL buffers are the ring, or are copied to it.", NULL,
							 &mode, MODE_AUTO, mode_choices, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("nvwal.max_writes_in_flight",
							"Limit on the concurrent writes to a ring on medium \"block\".",
							"0 means two.", &settings.max_writes, 0, 0, RING_MAX_WRITES, PGC_SIGHUP,
							0, NULL, NULL, NULL);
	DefineCustomStringVariable("nvwal.discard_ring", "Nonce of a lost ring to start without.",
							   "The commits that only that ring held are lost.", &discard_ring, "",
							   PGC_POSTMASTER, 0, check_discard_ring, NULL, NULL);
	DefineCustomEnumVariable("nvwal.on_lost_ring",
							 "What a crashed primary does if its ring is gone.",
							 "A discard loses the commits that only the ring held.",
							 &settings.on_lost_ring, LOST_RING_REFUSE, lost_ring_choices,
							 PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("nvwal.write_method", "How WAL is written to the segment files.", NULL,
							 &segment_setup.method, WRITE_STOCK, write_methods, PGC_POSTMASTER, 0,
							 NULL, NULL, NULL);
	DefineCustomBoolVariable("nvwal.partial_page_writes",
							 "Writes only the changed sectors of a WAL page.", NULL,
							 &segment_setup.partial_page_writes, false, PGC_POSTMASTER, 0, NULL,
							 NULL, NULL);
	DefineCustomBoolVariable("nvwal.assume_persistent_cache",
							 "Allows write method \"open_direct\" on a device that reports a write-back cache.",
							 NULL, &segment_setup.assume_persistent_cache, false, PGC_POSTMASTER, 0,
							 NULL, NULL, NULL);
	MarkGUCPrefixReserved("nvwal");
}

/* Hint bits must be WAL-logged while there is a ring.  page_images.c says why. */
static void
log_hints(void)
{
	if (XLogHintBitIsNeeded())
		return;
	SetConfigOption("wal_log_hints", "on", PGC_POSTMASTER, PGC_S_OVERRIDE);
	ereport(LOG, errmsg("nvwal turns \"wal_log_hints\" on, because data checksums are off"),
			errhint("If the configuration turns it off, remove that line."));
}

/*
 * Define the nvwal.* settings, check them, and fill in the struct "settings".
 *
 * If a module's setting has a bad value, core only warns and uses the default.  Nobody should get
 * another medium or size than they asked for.  So we save the configured values before defining
 * the settings, test them afterwards, and refuse to start if one is bad.
 */
void
settings_define(void)
{
	char *given[lengthof(checked)];

	for (size_t i = 0; i < lengthof(checked); i++)
	{
		const char *value = GetConfigOption(checked[i].name, true, false);

		given[i] = value ? pstrdup(value) : NULL;
	}
	list_choices();
	define_variables();
	for (size_t i = 0; i < lengthof(checked); i++)
		if (given[i] != NULL &&
			set_config_option_ext(checked[i].name, given[i], PGC_POSTMASTER, PGC_S_TEST,
								  BOOTSTRAP_SUPERUSERID, GUC_ACTION_SET, false, DEBUG5, false) == 0)
			ereport(FATAL, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for parameter \"%s\": \"%s\"", checked[i].name, given[i]),
					errhint("%s",
							checked[i].hint ? checked[i].hint : hint_from(checked[i].choices)));

	settings.medium = &media[medium];
	settings.writer = writer_for(settings.medium, mode_choices[mode].name);

	/* Single-user mode applies a ring, but creates none. */
	settings.missing_hook_reason = find_need_for_hook();
	settings.wants_ring = IsPostmasterEnvironment && settings.directory[0] != '\0' &&
						  settings.missing_hook_reason == NULL;
	settings.ring_is_replaceable = settings.wants_ring && settings.writer->adopt != NULL;
	if (settings.wants_ring && settings.writer->is_buffers)
		settings.mapped_pages = settings.size_mb * (1024 * 1024 / XLOG_BLCKSZ);
	else if (settings.wants_ring)
		change_core_defaults();

	/*
	 * Do this in single-user mode too.  pg_rewind runs that mode for crash recovery, which would
	 * otherwise record in pg_control that wal_log_hints is off.
	 */
	if (settings.directory[0] != '\0')
		log_hints();
	(void) header_parse_nonce(discard_ring, &settings.discard_nonce);
}
