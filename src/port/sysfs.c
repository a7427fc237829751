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

/*
 * Return the sysfs directory of the block device that a file is on.  If there is no such device,
 * as on tmpfs, that directory does not exist.
 */
char *
sysfs_device_of(int fd)
{
	struct stat st = {0};

	(void) fstat(fd, &st);
	return psprintf("/sys/dev/block/%u:%u", major(st.st_dev), minor(st.st_dev));
}

/*
 * Return the text of a device's attribute, or NULL.  A partition has few attributes of its own,
 * so try those of its disk too.
 */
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

/* List the devices that this one is built on, as with LVM.  The caller calls globfree(). */
static glob_t
devices_below(const char *device)
{
	glob_t below;

	glob(psprintf("%s/{.,..}/slaves/*", device), GLOB_BRACE, NULL, &below);
	return below;
}

/*
 * Is this device, or one below it, a device-mapper volume?  We cannot tell a linear volume from a
 * thin or cached one, because only root may ask for that.
 */
bool
sysfs_is_on_device_mapper(const char *device)
{
	bool found = sysfs_attribute(device, "dm/name") != NULL;
	glob_t below = devices_below(device);

	for (size_t i = 0; i < below.gl_pathc && !found; i++)
		found = sysfs_is_on_device_mapper(below.gl_pathv[i]);
	globfree(&below);
	return found;
}

/* Add two counts, either of which may be SHUTDOWNS_NOT_COUNTED. */
static int64
add_count(int64 sum, int64 count)
{
	return count == SHUTDOWNS_NOT_COUNTED ? sum : Max(sum, 0) + count;
}

/*
 * How often have the persistent memory modules under this device lost power before they could
 * save their writes?  Returns the sum of their counts, or SHUTDOWNS_NOT_COUNTED if none has one.
 *
 * Such a device belongs to a namespace, whose parent in sysfs is a region.  Each file "mappingN"
 * there begins with the name of a module, which has its directory beside the region's.
 */
int64
sysfs_unsafe_shutdowns(const char *device)
{
	static const char *const drivers[] = {"nfit", "cxl"};
	glob_t below = devices_below(device);
	int64 sum = SHUTDOWNS_NOT_COUNTED;
	char *module;

	for (int i = 0; (module = sysfs_attribute(device, psprintf("device/../mapping%d", i))); i++)
	{
		module[strcspn(module, ",")] = '\0';
		for (size_t j = 0; j < lengthof(drivers); j++)
		{
			char *count = sysfs_attribute(device, psprintf("device/../../%s/%s/dirty_shutdown",
														   module, drivers[j]));

			if (count != NULL)
				sum = add_count(sum, (uint32) strtoll(count, NULL, 10));
		}
	}
	for (size_t i = 0; i < below.gl_pathc; i++)
		sum = add_count(sum, sysfs_unsafe_shutdowns(below.gl_pathv[i]));
	globfree(&below);
	return sum;
}
