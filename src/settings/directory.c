/*-------------------------------------------------------------------------
 *
 * directory.c
 *	  Check the ring directory, and create it if a start may.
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

/*
 * Return a value of nvwal.directory as a palloc'd absolute path.  A relative value starts at
 * DataDir and not at the working directory, which a child process may have changed.
 */
char *
directory_absolute(const char *setting)
{
	char *path = is_absolute_path(setting) ? pstrdup(setting) : psprintf("%s/%s", DataDir, setting);

	/* Not canonicalize_path(), which resolves ".." without regard to symbolic links. */
	for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
		path[end - 1] = '\0';
	return path;
}

/* Raise an error unless the directory is on this medium. */
void
directory_check_medium(const char *directory, const Medium *medium)
{
	FilesystemProbe probe = filesystem_probe(directory);

	cache_flush_check_environment(medium->store);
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

/*
 * Return the canonical path for a value of nvwal.directory.  Raises an error if the directory
 * cannot be reached, is inside the data directory, or has too long a path.
 */
static char *
directory_resolve(const char *setting)
{
	char directory[PATH_MAX];
	char data_directory[PATH_MAX];

	if (realpath(psprintf("%s/.", directory_absolute(setting)), directory) == NULL)
	{
		int failure = errno;

		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not access ring directory \"%s\": %m", setting),
				errhint("%s",
						failure == EIO ?
							"Check its device, and the kernel's log." :
							"Mount its device, or create it for the user that runs the server.  A relative path starts at the data directory."));
	}
	if (realpath(DataDir, data_directory) == NULL)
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

/* Create nvwal.directory.  "ancestor" is the nearest directory above it that exists. */
static void
create_directory(const char *ancestor)
{
	directory_check_medium(ancestor, settings.medium);
	if (pg_mkdir_p(directory_absolute(settings.directory), pg_dir_create_mode) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not create ring directory \"%s\": %m", settings.directory),
				errhint(
					"Its parent must have room, and be writable by the user that runs the server."));
}

/* Get nvwal.directory ready for a ring, and return its canonical path. */
char *
directory_prepare(void)
{
	const char *ancestor = place_ancestor_to_create_in(directory_absolute(settings.directory),
													   DataDir, settings.medium);
	char *directory;

	if (ancestor != NULL)
		create_directory(ancestor);
	directory = directory_resolve(settings.directory);
	directory_check_medium(directory, settings.medium);
	warn_of_risks(directory, settings.medium);
	return directory;
}

/*
 * As directory_prepare(), but create nothing and leave the medium unchecked.  If a start would
 * create the directory, return the one that it would be created in.
 */
char *
directory_or_ancestor(void)
{
	char *ancestor = place_ancestor_to_create_in(directory_absolute(settings.directory), DataDir,
												 settings.medium);

	return ancestor != NULL ? ancestor : directory_resolve(settings.directory);
}

/*
 * Does this error from directory_prepare() mean that the value of nvwal.directory is invalid in
 * itself?  That stops a start, though not a restart after a backend's crash.  After any other
 * error, the server starts without a ring.
 */
bool
directory_error_stops_start(int sqlerrcode)
{
	return sqlerrcode == ERRCODE_INVALID_PARAMETER_VALUE || sqlerrcode == ERRCODE_NAME_TOO_LONG;
}

/*
 * The check hook of nvwal.directory.  It keeps ALTER SYSTEM from storing a new directory that no
 * start could use, by raising an error.  Values from any other source are accepted.
 */
bool
directory_check_hook(char **value, void **extra, GucSource source)
{
	char *directory;
	struct stat current;
	struct stat st;

	if (ActivePortal == NULL || ActivePortal->commandTag != CMDTAG_ALTER_SYSTEM ||
		(*value)[0] == '\0' || strcmp(*value, settings.directory) == 0)
		return true;
	directory = place_ancestor_to_create_in(directory_absolute(*value), DataDir, NULL);
	if (directory == NULL)
		directory = directory_resolve(*value);

	/*
	 * Try to create a file there, which raises an error if it fails.  Skip that for a writable
	 * directory on the same device as the present nvwal.directory, because that device may hang.
	 */
	if (stat(directory, &st) != 0 || stat(settings.directory, &current) != 0 ||
		st.st_dev != current.st_dev || access(directory, W_OK | X_OK) != 0)
		(void) filesystem_probe(directory);
	return true;
}
