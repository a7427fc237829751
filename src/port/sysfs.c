/*-------------------------------------------------------------------------
 *
 * sysfs.c
 *	  Ask the kernel about the device that a file is on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "port/fileops.h"
#include "port/sysfs.h"

#define MAX_ATTRIBUTE 64

/* The device's directory in sysfs, which does not exist if there is no such device. */
char *
sysfs_device_of(int fd)
{
	struct stat st = {0};

	(void) fstat(fd, &st);
	return psprintf("/sys/dev/block/%u:%u", major(st.st_dev), minor(st.st_dev));
}

/* The text of a file there, or NULL.  A partition has few, so try its disk's too. */
char *
sysfs_attribute(const char *device, const char *name)
{
	int fd = open(psprintf("%s/%s", device, name), O_RDONLY | O_CLOEXEC);
	char *text;

	if (fd < 0)
		fd = open(psprintf("%s/../%s", device, name), O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	text = palloc0(MAX_ATTRIBUTE);
	(void) read_at(fd, text, MAX_ATTRIBUTE - 1, 0);
	close(fd);
	return text;
}

/* Is this device, or one below it, the device mapper's?  Only root may ask for which kind. */
bool
sysfs_is_on_device_mapper(const char *device)
{
	bool found = sysfs_attribute(device, "dm/name") != NULL;
	glob_t below;

	glob(psprintf("%s/{.,..}/slaves/*", device), GLOB_BRACE, NULL, &below);
	for (size_t i = 0; i < below.gl_pathc && !found; i++)
		found = sysfs_is_on_device_mapper(below.gl_pathv[i]);
	globfree(&below);
	return found;
}
