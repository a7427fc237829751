/*-------------------------------------------------------------------------
 *
 * directory.c
 *	  Check the ring directory.
 *
 * There is no falling back to another medium: a device that is not mounted must
 * not quietly become a folder on the root disk.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "common/file_perm.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "ring/ringfile.h"
#include "settings/settings.h"
#include "tcop/pquery.h"

/* Room for "/<system identifier>-<nonce>.orphan". */
#define MAX_DIRECTORY_LENGTH (MAXPGPATH - 64)

/* If the directory is missing and would be in memory, return its nearest ancestor. */
static char *
directory_ancestor_in_memory(const char *setting)
{
	char *path = make_absolute_path(setting);
	char *ancestor = pstrdup(path);
	struct stat st;
	bool found;

	while (stat(ancestor, &st) != 0 && errno == ENOENT)
		get_parent_directory(ancestor);
	found = strcmp(ancestor, path) != 0 && filesystem_is_memory(ancestor) &&
			!path_is_prefix_of_path(DataDir, path);
	free(path);
	return found ? ancestor : NULL;
}

/* What the start found, which saves a running server from writing to its ring's device. */
static FilesystemProbe known_probe;
static dev_t known_device;

/* Raise an error unless a ring can be made in the directory, and say what that is on. */
static FilesystemProbe
directory_probe(const char *directory)
{
	struct stat st;
	bool has_device = stat(directory, &st) == 0;
	FilesystemProbe probe;

	if (IsUnderPostmaster && has_device && st.st_dev == known_device &&
		access(directory, W_OK | X_OK) == 0)
		return known_probe;
	probe = filesystem_probe(directory);
	if (has_device && !IsUnderPostmaster)
	{
		known_probe = probe;
		known_device = st.st_dev;
	}
	return probe;
}

/* Raise an error unless the directory is on this medium. */
static void
directory_check_medium(const char *directory, const Medium *medium)
{
	FilesystemProbe probe = directory_probe(directory);

	store_check_environment(medium->store);
	if (!(medium->filesystems & probe.kind))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("ring directory \"%s\" is not on medium \"%s\"", directory, medium->name),
				errdetail_internal("%s", probe.reason), errhint("%s", medium->filesystem_hint));
}

static void
warn_of_risks(const char *directory, const Medium *medium)
{
	if (medium->warning != NULL)
		ereport(WARNING, errmsg_internal("%s", medium->warning),
				errhint("%s", medium->warning_hint));

	if (filesystem_is_copy_on_write(directory))
		ereport(WARNING,
				errmsg("ring directory \"%s\" is on a copy-on-write filesystem", directory),
				errdetail("Each write to the ring needs new space there, so %s if that filesystem fills up.",
						  settings.writer->renew != NULL ? "the ring is given up" :
														   "the server crashes"),
				errhint("Use ext4 or XFS, or keep space free."));
}

/* Return the canonical path for a value of nvwal.directory, if a ring may be there. */
static char *
directory_resolve(const char *setting)
{
	char directory[PATH_MAX];
	char data_directory[PATH_MAX];

	/* The working directory is the data directory. */
	if (realpath(psprintf("%s/.", setting), directory) == NULL)
	{
		int failure = errno;

		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not access ring directory \"%s\": %m", setting),
				errhint("%s",
						failure == EIO ?
							"Check its device, and the kernel's log." :
							"Mount its device, or create it for the user that runs the server.  A relative path starts at the data directory."));
	}
	if (realpath(".", data_directory) == NULL)
		file_error("stat", DataDir);
	if (path_is_prefix_of_path(data_directory, directory))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("ring directory \"%s\" is inside the data directory", directory),
				errdetail("Backups would copy the ring, and pg_rewind would overwrite it."),
				errhint("Set \"nvwal.directory\" to a directory outside it."));
	if (strlen(directory) > MAX_DIRECTORY_LENGTH)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG),
				errmsg("the path of ring directory \"%s\" is too long", directory),
				errhint("Use one of at most %d bytes.", MAX_DIRECTORY_LENGTH));
	return pstrdup(directory);
}

/* Get nvwal.directory ready for a ring, and return its canonical path. */
char *
directory_prepare(void)
{
	char *directory = make_absolute_path(settings.directory);

	/* A reboot takes a directory in memory away, so make it again. */
	if (settings.medium->filesystems == FILESYSTEM_MEMORY &&
		directory_ancestor_in_memory(settings.directory) != NULL &&
		pg_mkdir_p(directory, pg_dir_create_mode) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not create ring directory \"%s\": %m", settings.directory),
				errhint(
					"Its parent must have room, and be writable by the user that runs the server."));
	free(directory);
	directory = directory_resolve(settings.directory);
	directory_check_medium(directory, settings.medium);
	warn_of_risks(directory, settings.medium);
	return directory;
}

/* Keep ALTER SYSTEM from storing a new directory that no start could use. */
bool
directory_check_hook(char **value, void **extra, GucSource source)
{
	char *directory;

	/* The device of the one in use may hang. */
	if (ActivePortal == NULL || ActivePortal->commandTag != CMDTAG_ALTER_SYSTEM ||
		(*value)[0] == '\0' || strcmp(*value, settings.directory) == 0)
		return true;
	directory = directory_ancestor_in_memory(*value);
	(void) directory_probe(directory != NULL ? directory : directory_resolve(*value));
	return true;
}
