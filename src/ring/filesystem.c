/*-------------------------------------------------------------------------
 *
 * filesystem.c
 *	  Find a directory's kind of filesystem, its mount point and its identity.
 *
 * This file finds out what is there, if need be by writing to a scratch file.  The table in
 * medium.c says which kinds of filesystem each medium accepts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/string.h"
#include "ring/filesystem.h"
#include "ring/flat/cache_flush.h"

/* Not in every linux/magic.h. */
#define BCACHEFS_MAGIC 0xCA451A4E
#define ZFS_MAGIC 0x2FC12FC1

/* Is the path on a filesystem that a reboot empties? */
bool
filesystem_is_memory(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && (fs.f_type == TMPFS_MAGIC || fs.f_type == RAMFS_MAGIC);
}

/* Does each write there go to a new block, so that an allocated file can run out of space? */
bool
filesystem_is_copy_on_write(const char *path)
{
	static const uint32 types[] = {BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, NILFS_SUPER_MAGIC,
								   BCACHEFS_MAGIC, ZFS_MAGIC};
	struct statfs fs;

	if (statfs(path, &fs) != 0)
		return false;
	for (size_t i = 0; i < lengthof(types); i++)
		if ((uint32) fs.f_type == types[i])
			return true;
	return false;
}

/*
 * Return a number that identifies the path's filesystem, or 0 if that is unknown.  On some kinds
 * of filesystem it changes with the device number.
 */
uint64
filesystem_id(const char *path)
{
	struct statfs fs;
	uint64 id;

	if (statfs(path, &fs) != 0)
		return 0;
	memcpy(&id, &fs.f_fsid, sizeof(id));
	return id ^ (uint64) fs.f_type;
}

/*
 * Find the mount point that a directory is under.  "directory" must be a canonical path, so the
 * mount point is a prefix of it.  Returns the length of that prefix, or 0 if the mount point is
 * "/".
 */
int
filesystem_mount_length(const char *directory)
{
	char path[MAXPGPATH];
	struct statx st;
	struct stat parent;

	/*
	 * A mount point is a directory that statx() flags as one, or whose device differs from its
	 * parent's.  Before Linux 5.8 there is no such flag, so a bind mount within one filesystem is
	 * missed.
	 */
	for (strlcpy(path, directory, sizeof(path)); strlen(path) > 1;)
	{
		int length = (int) strlen(path);
		bool statx_ok = statx(AT_FDCWD, path, 0, 0, &st) == 0;

		get_parent_directory(path);
		if (statx_ok && ((st.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 ||
						 (stat(path, &parent) == 0 &&
						  parent.st_dev != makedev(st.stx_dev_major, st.stx_dev_minor))))
			return length;
	}
	return 0;
}

/*
 * Is a filesystem mounted at this path, which need not be canonical?  systemd binds a directory
 * over itself to make it writable for a service.  So a mount on its parent's device counts only if
 * "is_bind" says that a bind mount is expected.
 */
static bool
is_mounted(const char *path, bool is_bind)
{
	char resolved[PATH_MAX];
	struct stat parent;
	struct stat st;

	if (realpath(path, resolved) == NULL)
		return false;
	if (strcmp(resolved, "/") == 0)
		return true;
	if (is_bind)
		return filesystem_mount_length(resolved) == (int) strlen(resolved);
	return stat(resolved, &st) == 0 && stat(psprintf("%s/..", resolved), &parent) == 0 &&
		   st.st_dev != parent.st_dev;
}

/*
 * If /etc/fstab lists a mount point on the way to this directory, and nothing is mounted there,
 * return that mount point.  Otherwise return NULL.  The directory's path must be absolute, and need
 * not exist.
 */
char *
filesystem_missing_mount(const char *directory)
{
	FILE *fstab = setmntent(_PATH_MNTTAB, "re");
	char resolved[PATH_MAX];
	const struct mntent *entry;
	char *missing = NULL;

	if (fstab == NULL)
		return NULL;
	if (realpath(directory, resolved) == NULL)
		strlcpy(resolved, directory, sizeof(resolved));
	while (missing == NULL && (entry = getmntent(fstab)) != NULL)
	{
		char mount_point[MAXPGPATH];

		/* Compare the names first, so as not to touch an unrelated mount, which may hang. */
		strlcpy(mount_point, entry->mnt_dir, sizeof(mount_point));
		canonicalize_path(mount_point);
		if (is_absolute_path(mount_point) &&
			(path_is_prefix_of_path(mount_point, directory) ||
			 path_is_prefix_of_path(mount_point, resolved)) &&
			!is_mounted(mount_point, hasmntopt(entry, "bind") || hasmntopt(entry, "rbind")))
			missing = pstrdup(mount_point);
	}
	endmntent(fstab);
	return missing;
}

/* Is a whole filesystem mounted here, and not just one of its directories, as by a bind mount? */
static bool
is_root_of_filesystem(const char *path)
{
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	struct statx st;
	bool is_root = false;
	char *line;

	if (mounts == NULL)
		return false;
	if (statx(AT_FDCWD, path, 0, STATX_MNT_ID, &st) == 0 && (st.stx_mask & STATX_MNT_ID) != 0 &&
		(st.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0)
		while ((line = pg_get_line(mounts, NULL)) != NULL)
		{
			char root[3]; /* two characters tell "/" from anything longer */

			/* The fields are: mount ID, parent ID, device, root within the filesystem. */
			if (strtou64(line, NULL, 10) == st.stx_mnt_id &&
				sscanf(line, "%*s %*s %*s %2s", root) == 1)
				is_root = strcmp(root, "/") == 0;
			pfree(line);
		}
	fclose(mounts);
	return is_root;
}

/*
 * Find the root directory of the filesystem that a directory is on.  "directory" must be a
 * canonical path, and "mount_length" its filesystem_mount_length().  Returns the length of the
 * prefix that names the root.  place.c reads the root's birth time, to recognize a device that has
 * been reformatted.
 *
 * The root is usually the mount point.  It is further up if a directory is bind-mounted over
 * itself, as systemd does.  Returns 0 if the root is not on this path, or if the filesystem is in
 * memory or is the one mounted at "/".
 */
int
filesystem_root_length(const char *directory, int mount_length)
{
	char path[MAXPGPATH];
	struct stat mounted;
	struct stat st;

	snprintf(path, sizeof(path), "%.*s", mount_length, directory);
	if (stat(path, &mounted) != 0 || stat("/", &st) != 0 || st.st_dev == mounted.st_dev ||
		filesystem_is_memory(path))
		return 0;
	for (; stat(path, &st) == 0 && st.st_dev == mounted.st_dev; get_parent_directory(path))
		if (is_root_of_filesystem(path))
			return (int) strlen(path);
	return 0;
}

/*
 * Open a new file that has no name, and return its descriptor.  A failure is an ERROR.
 *
 * O_TMPFILE leaves the directory's mtime alone, which matters because place.c takes that time as
 * evidence.  The fallback for filesystems without O_TMPFILE does change the mtime.
 */
int
filesystem_scratch_file(const char *directory)
{
	int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
	int failure;

	/* NFS lacks O_TMPFILE, and so does overlayfs before Linux 6.10. */
	if (fd < 0 && errno == EOPNOTSUPP)
	{
		char *path = psprintf("%s/nvwal-probe-XXXXXX", directory);

		fd = mkostemp(path, O_CLOEXEC);
		if (fd >= 0)
			unlink(path);
		pfree(path);
	}
	failure = errno;
	if (fd < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not create a file in directory \"%s\": %m", directory),
				errhint("%s",
						failure == ENOSPC || failure == EDQUOT ?
							"Free some space on its filesystem." :
						failure == EROFS ?
							"Mount its filesystem for writing, unless the kernel's log says that errors made it read-only." :
						failure == EACCES || failure == EPERM ?
							"The directory must be writable by the user that runs the server." :
							"Check the directory and the device that it is on."));
	return fd;
}

/*
 * Write a byte durably to an unnamed file in the directory, and return whether that worked.  This
 * blocks for as long as the device hangs or the filesystem is frozen, and leaves nothing behind.
 * On a filesystem without O_TMPFILE, it writes nothing and returns false.
 */
bool
filesystem_try_write(const char *directory)
{
	int fd = open(directory, O_TMPFILE | O_WRONLY | O_DSYNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
	bool written = fd >= 0 && write(fd, "", 1) == 1;

	if (fd >= 0)
		close(fd);
	return written;
}

/*
 * Is this file on an overlayfs whose upper layer is in memory?  Closes "fd" before an ERROR.
 *
 * statfs() does not show the upper layer, so we write and sync a page.  The layer is in memory if
 * FIEMAP then shows no block for the page, or only a delayed allocation.  Where FIEMAP fails, the
 * layer is in memory if the page cannot be evicted from the page cache.
 */
static bool
is_overlay_in_memory(int fd, const char *directory)
{
	static const char page[4096];
	union
	{
		struct fiemap map;
		char room[sizeof(struct fiemap) + sizeof(struct fiemap_extent)];
	} found = {.map = {.fm_length = sizeof(page), .fm_extent_count = 1}};
	unsigned char resident = 0;
	struct statfs fs;
	void *mapped;

	if (fstatfs(fd, &fs) != 0 || fs.f_type != OVERLAYFS_SUPER_MAGIC)
		return false;
	errno = ENOSPC;
	if (pwrite(fd, page, sizeof(page), 0) != sizeof(page) || fsync(fd) != 0)
	{
		int failure = errno;

		close(fd);
		errno = failure;
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to a file in directory \"%s\": %m", directory),
				errhint("Check the free space there, and the device."));
	}
	if (ioctl(fd, FS_IOC_FIEMAP, &found.map) == 0)
		return found.map.fm_mapped_extents == 0 ||
			   (found.map.fm_extents[0].fe_flags & FIEMAP_EXTENT_DELALLOC) != 0;

	(void) posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	mapped = mmap(NULL, sizeof(page), PROT_READ, MAP_SHARED, fd, 0);
	if (mapped != MAP_FAILED)
	{
		(void) mincore(mapped, sizeof(page), &resident);
		munmap(mapped, sizeof(page));
	}
	return (resident & 1) != 0;
}

/* Find out whether a directory is on DAX, on a disk or in memory, by trying a file in it. */
FilesystemProbe
filesystem_probe(const char *directory)
{
	int fd = filesystem_scratch_file(directory);
	bool is_memory_overlay = is_overlay_in_memory(fd, directory);
	char *page = cache_flush_map(STORE_DAX, fd, 1);

	close(fd);
	if (page != NULL)
	{
		munmap(page, 1);
		return (FilesystemProbe){FILESYSTEM_DAX, "It is on a DAX filesystem that grants MAP_SYNC."};
	}
	if (is_memory_overlay)
		return (FilesystemProbe){FILESYSTEM_MEMORY,
								 "It is on an overlay that keeps synced files only in memory."};
	if (filesystem_is_memory(directory))
		return (FilesystemProbe){FILESYSTEM_MEMORY,
								 "It is on a filesystem in memory, which a reboot empties."};
	return (
		FilesystemProbe){FILESYSTEM_DISK,
						 "It is on a filesystem that refuses MAP_SYNC, so writes go through the page cache."};
}
