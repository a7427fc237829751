/*-------------------------------------------------------------------------
 *
 * alter.c
 *	  Keep ALTER SYSTEM from storing what would stop the next start.
 *
 * A value that is wrong by itself is refused.  One that is wrong only with the other
 * settings gets a warning, since those may be changed next.  The checks are those of a
 * start, on the values that the configuration files hold now.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/statvfs.h>

#include "segment/segcheck.h"
#include "server/alter.h"
#include "server/directory.h"
#include "server/newring.h"
#include "server/settings.h"
#include "server/shmem.h"
#include "tcop/pquery.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"

/* The configuration that the next start would find. */
typedef struct Pending
{
	ConfigVariable *from_files;
	const char *name; /* the setting that is being altered */
	const char *value;
} Pending;

static bool
is_on_command_line(const char *name)
{
	int count;
	struct config_generic **all = compat_all_settings(&count);

	for (int i = 0; i < count; i++)
		if (strcmp(all[i]->name, name) == 0)
			return all[i]->source == PGC_S_ARGV;
	return false;
}

static const char *
pending_value(const Pending *pending, const char *name, const char *otherwise)
{
	const char *value = otherwise;

	if (strcmp(name, pending->name) == 0)
		return pending->value;
	if (is_on_command_line(name))
		return GetConfigOption(name, false, false);
	for (const ConfigVariable *item = pending->from_files; item != NULL; item = item->next)
		if (item->name != NULL && pg_strcasecmp(item->name, name) == 0)
			value = item->value;
	return value;
}

static const Medium *
pending_medium(const Pending *pending)
{
	const char *name = pending_value(pending, "nvwal.medium", media->name);

	for (const Medium *row = media; row < media + media_count; row++)
		if (pg_strcasecmp(row->name, name) == 0)
			return row;
	return media;
}

/* Return the directory, or if a start would create it in memory, its ancestor. */
static char *
usable_directory(const char *setting, bool may_create)
{
	char *directory = may_create ? directory_ancestor_in_memory(setting) : NULL;

	if (directory == NULL)
		directory = directory_resolve(setting);
	return directory;
}

static void
check_room(const Pending *pending, const char *directory)
{
	const char *size = pending_value(pending, "nvwal.size", "64");
	struct statvfs fs;
	int megabytes;
	uint64 room;

	if (statvfs(directory, &fs) != 0 || fs.f_blocks == 0 ||
		!parse_int(size, &megabytes, GUC_UNIT_MB, NULL))
		return;

	/* This run's ring will be gone by then. */
	room = fs.f_bavail * fs.f_frsize +
		   (filesystem_id(directory) == nvwal_file.filesystem_id ? nvwal_ring.size : 0);
	if (room >> 20 < (uint64) megabytes)
		ereport(ERROR, errcode(ERRCODE_DISK_FULL),
				errmsg("\"%s\" has no room for a ring of %d MB", directory, megabytes),
				errhint("Lower \"nvwal.size\" or free some space."));
}

/* The start could not look at this directory, and neither can we. */
static bool
may_hang(const char *setting)
{
	return newring_was_stalled && strcmp(setting, settings.directory) == 0;
}

static void
check_ring(const Pending *pending)
{
	const Medium *medium = pending_medium(pending);
	const char *setting = pending_value(pending, "nvwal.directory", "");
	bool enabled = true;
	char *directory;

	(void) settings_writer_for(medium, pending_value(pending, "nvwal.mode", "auto"));
	(void) parse_bool(pending_value(pending, "nvwal.enabled", "on"), &enabled);
	if (setting[0] == '\0' || !enabled || may_hang(setting))
		return;
	directory = usable_directory(setting, medium->filesystems == FILESYSTEM_MEMORY);
	directory_check_medium(directory, medium);
	check_room(pending, directory);
}

static void
check_write_method(const Pending *pending)
{
	const char *method = pending_value(pending, "nvwal.write_method", "stock");
	SegmentSetup setup = {.sector_size = PG_IO_ALIGN_SIZE};

	for (const struct config_enum_entry *entry = write_methods; entry->name != NULL; entry++)
		if (pg_strcasecmp(entry->name, method) == 0)
			setup.method = entry->val;
	(void) parse_bool(pending_value(pending, "nvwal.assume_persistent_cache", "off"),
					  &setup.assume_persistent_cache);
	segcheck_settings(&setup);
}

/* The checks take no lock, so their errors can be caught without a subtransaction. */
static void
warn_if_refused(void (*check)(const Pending *), const Pending *pending)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		check(pending);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		ereport(WARNING, errcode(error->sqlerrcode),
				errmsg("the server would %s with the settings as they are now: %s",
					   check == check_ring && !newring_error_stops_start(error, true) ?
						   "have no ring" :
						   "not start",
					   error->message),
				error->detail ? errdetail_internal("%s", error->detail) : 0,
				error->hint ? errhint("%s", error->hint) : 0);
	}
	PG_END_TRY();
}

/* For the check hooks, which core calls once it has seen to the privileges. */
bool
alter_check(const char *name, const char *value)
{
	Pending pending = {.name = name, .value = value};
	ConfigVariable *last = NULL;

	if (ActivePortal == NULL || ActivePortal->commandTag != CMDTAG_ALTER_SYSTEM ||
		nvwal_shared == NULL)
		return true;
	if (strcmp(name, "nvwal.directory") == 0 && value[0] != '\0' && !may_hang(value))
		(void) directory_probe(usable_directory(value, true));

	(void) ParseConfigFile(ConfigFileName, false, NULL, 0, 0, DEBUG1, &pending.from_files, &last);
	(void) ParseConfigFile(PG_AUTOCONF_FILENAME, false, NULL, 0, 0, DEBUG1, &pending.from_files,
						   &last);
	warn_if_refused(check_ring, &pending);
	warn_if_refused(check_write_method, &pending);
	return true;
}
