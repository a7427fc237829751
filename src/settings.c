/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The nvwal.* settings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "nvwal.h"
#include "utils/guc.h"

char *nvwal_directory;
int nvwal_medium = MEDIUM_PMEM;
int nvwal_size_mb = 64;
uint64 nvwal_discard_nonce;
int nvwal_write_method = WRITE_STOCK;
bool nvwal_partial_page_writes;
bool nvwal_assume_persistent_cache;

static int mode = MODE_AUTO;
static char *discard_ring;

static const struct config_enum_entry media[] = {
	{"pmem", MEDIUM_PMEM, false},
	{"block", MEDIUM_BLOCK, false},
	{"volatile", MEDIUM_VOLATILE, false},
	{"emulated", MEDIUM_EMULATED, false},
	{NULL, 0, false},
};

static const struct config_enum_entry modes[] = {
	{"auto", MODE_AUTO, false},
	{"mapped", MODE_MAPPED, false},
	{"staged", MODE_STAGED, false},
	{NULL, 0, false},
};

static const struct config_enum_entry write_methods[] = {
	{"stock", WRITE_STOCK, false},
	{"direct", WRITE_DIRECT, false},
	{"open_direct", WRITE_OPEN_DIRECT, false},
	{"mmap", WRITE_MMAP, false},
	{NULL, 0, false},
};

/* The settings that can be wrong, and what would be right. */
static const struct
{
	const char *name;
	const char *hint;
} checked[] = {
	{"nvwal.medium", "Use pmem, block, volatile or emulated."},
	{"nvwal.size", "Use a size from 1MB to 1GB, such as '64MB'."},
	{"nvwal.mode", "Use auto, mapped or staged."},
	{"nvwal.discard_ring", "Use the 16 hexadecimal digits that the refusal to start gave, in quotes."},
	{"nvwal.write_method", "Use stock, direct, open_direct or mmap."},
	{"nvwal.partial_page_writes", "Use on or off."},
	{"nvwal.assume_persistent_cache", "Use on or off."},
};

static bool
check_discard_ring(char **value, void **extra, GucSource source)
{
	uint64 nonce;

	return (*value)[0] == '\0' || parse_nonce(*value, &nonce);
}

static void
define_variables(void)
{
	DefineCustomStringVariable("nvwal.directory", "Directory for the ring file.",
							   "If empty, there is no ring.",
							   &nvwal_directory, "", PGC_POSTMASTER, GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
	DefineCustomEnumVariable("nvwal.medium", "What the ring directory must be on.", NULL,
							 &nvwal_medium, MEDIUM_PMEM, media, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("nvwal.size", "Size of the ring.",
							"In mode \"mapped\" it takes the place of \"wal_buffers\".",
							&nvwal_size_mb, 64, RING_MIN_SIZE >> 20, RING_MAX_SIZE >> 20,
							PGC_POSTMASTER, GUC_UNIT_MB, NULL, NULL, NULL);
	DefineCustomEnumVariable("nvwal.mode", "Whether the WAL buffers are the ring, or are copied to it.", NULL,
							 &mode, MODE_AUTO, modes, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("nvwal.discard_ring", "Nonce of a lost ring to start without.",
							   "The commits that only that ring held are lost.",
							   &discard_ring, "", PGC_POSTMASTER, 0, check_discard_ring, NULL, NULL);
	DefineCustomEnumVariable("nvwal.write_method", "How WAL is written to the segment files.", NULL,
							 &nvwal_write_method, WRITE_STOCK, write_methods, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("nvwal.partial_page_writes", "Writes only the changed sectors of a WAL page.", NULL,
							 &nvwal_partial_page_writes, false, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("nvwal.assume_persistent_cache",
							 "Allows write method \"open_direct\" on a device that reports a write-back cache.", NULL,
							 &nvwal_assume_persistent_cache, false, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("nvwal");
}

/*
 * For a bad value of a module's setting, core warns and uses the default.
 * Nobody should get another medium or size than they asked for, so stop.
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
	define_variables();
	for (size_t i = 0; i < lengthof(checked); i++)
		if (given[i] != NULL &&
			set_config_option_ext(checked[i].name, given[i], PGC_POSTMASTER, PGC_S_TEST, BOOTSTRAP_SUPERUSERID,
								  GUC_ACTION_SET, false, DEBUG5, false) == 0)
			ereport(FATAL, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for parameter \"%s\": \"%s\"", checked[i].name, given[i]),
					errhint("%s", checked[i].hint));

	if (mode == MODE_MAPPED && nvwal_medium == MEDIUM_BLOCK)
		ereport(FATAL, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("mode \"mapped\" cannot be used with medium \"block\""),
				errdetail("Every WAL insertion could stall on the page cache's writeback."),
				errhint("Set \"nvwal.mode\" to auto or staged."));
	(void) parse_nonce(discard_ring, &nvwal_discard_nonce);
}

/* Single-user mode applies a ring, but creates none. */
bool
settings_want_ring(void)
{
	return IsPostmasterEnvironment && nvwal_directory[0] != '\0';
}

bool
settings_staged(void)
{
	return mode == MODE_STAGED || nvwal_medium == MEDIUM_BLOCK;
}

const char *
settings_mode_name(void)
{
	return settings_staged() ? "staged" : "mapped";
}
