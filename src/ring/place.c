/*-------------------------------------------------------------------------
 *
 * place.c
 *	  The directory that a ring was made in, and whether it is still there.
 *
 * A ring that is missing from its path may be gone, or may only be hidden: its device is not
 * mounted yet, or something else is mounted over it.  That the path leads to some directory, on
 * some mount, proves nothing.  Nor does the machine's identity, since a volume can attach late
 * to a new machine.  There are just two proofs that the ring is gone:
 *
 * - the very directory in which it was made is there without it, and its entries have changed
 *   since the marker was made, unlike those of an untouched snapshot from before then; or
 * - its mount point holds a filesystem that was made later, so its device was wiped or replaced.
 *
 * The first proof has a limit: a snapshot passes too, once anything creates or deletes a file in
 * its copy of the directory.  So nvwal must not change the directory before it has decided whether
 * the ring is gone.  If it may have changed the directory already, it does not use this proof.
 *
 * This file also decides where a start may create a ring directory that is missing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "port/sysfs.h"
#include "ring/filesystem.h"
#include "ring/header.h"
#include "ring/medium.h"
#include "ring/place.h"

#define NANOSECONDS UINT64CONST(1000000000)

/*
 * Describe a directory as it is now.  The path must be canonical.  If the directory cannot be
 * opened, only mount_length and root_length are filled in.
 */
RingPlace
place_describe(const char *directory)
{
	RingPlace place = {.mount_length = filesystem_mount_length(directory),
					   .unsafe_shutdowns = SHUTDOWNS_NOT_COUNTED};
	int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	PathIdentity identity;

	place.root_length = filesystem_root_length(directory, (int) place.mount_length);
	if (fd < 0)
		return place;
	(void) header_identify_file(directory, &identity);
	place.inode = identity.inode;
	place.birth_time = identity.birth_time;
	place.filesystem_id = filesystem_id(directory);
	place.unsafe_shutdowns = sysfs_unsafe_shutdowns(sysfs_device_of(fd));
	close(fd);
	return place;
}

/*
 * Are these the same directory?  The inode number and birth time usually tell.  But the root
 * directories of two filesystems can share both, because mkfs always uses the same inode and
 * records whole seconds.  So if the birth time is a whole second, or unknown, compare the
 * filesystems' IDs too.  We avoid that otherwise, since an ID can change with the device's number.
 */
bool
place_is_same(const RingPlace *one, const RingPlace *other)
{
	return one->inode != 0 && one->inode == other->inode && one->birth_time == other->birth_time &&
		   (one->birth_time % NANOSECONDS != 0 || one->filesystem_id == other->filesystem_id);
}

/* The directory's mtime, which creating or deleting a file moves, but a chown or chmod does not. */
static uint64
modified_at(const char *directory)
{
	struct stat st;

	return stat(directory, &st) == 0 ? st.st_mtim.tv_sec * NANOSECONDS + st.st_mtim.tv_nsec : 0;
}

/* Is a filesystem that was made after "time" mounted just where the ring's was? */
static bool
is_on_newer_filesystem(const RingPlace *then, const RingPlace *now, const char *directory,
					   uint64 time)
{
	PathIdentity root;

	return now->root_length != 0 && now->root_length == then->root_length &&
		   header_identify_file(psprintf("%.*s", (int) now->root_length, directory), &root) &&
		   root.birth_time > time;
}

/*
 * The ring is missing from "directory", and its marker was made at "marked_at", in nanoseconds.
 * Is it certainly gone?  *finding gets a sentence on what is there now.  Pass "changed_by_us" if
 * we may have changed the directory ourselves since the ring went missing.
 */
bool
place_proves_ring_gone(const RingPlace *then, const char *directory, uint64 marked_at,
					   bool changed_by_us, const char **finding)
{
	RingPlace now;
	char *mount_point;
	bool is_gone = false;

	*finding = "The marker does not say enough to tell whether the file is gone or only hidden.";
	if (then->inode == 0)
		return false;

	now = place_describe(directory);
	mount_point = psprintf("%.*s", (int) Max(then->mount_length, 1), directory);
	if (place_is_same(then, &now))
	{
		/*
		 * A snapshot or a machine image keeps a directory's identity, but not its later changes.
		 * So the directory is the original if it has changed, unless we may have done that.
		 */
		if (changed_by_us)
			*finding =
				"Its directory may be a copy from before the ring was made, as in a snapshot or a machine image.";
		else if (modified_at(directory) > marked_at)
		{
			*finding =
				"Its directory is the one in which it was made, so the file was deleted or moved.";
			is_gone = true;
		}
		else
			*finding =
				"Its directory is a copy from before the ring was made, as in a snapshot or a machine image.";
	}
	else if (now.mount_length > then->mount_length)
		*finding =
			psprintf("It was made before anything was mounted at \"%.*s\", and that mount may hide it.",
					 (int) now.mount_length, directory);
	else if (now.mount_length < then->mount_length)
		*finding = psprintf("Nothing is mounted at \"%s\", where its device was.", mount_point);
	else if (is_on_newer_filesystem(then, &now, directory, marked_at))
	{
		*finding =
			psprintf("The filesystem at \"%s\" is newer than the ring, so its device was wiped or replaced.",
					 mount_point);
		is_gone = true;
	}
	else
		*finding =
			psprintf("The directory in which it was made is not there, and the filesystem at \"%s\" is not a new one, so its device is probably not mounted.",
					 mount_point);
	return is_gone;
}

/* Is some filesystem mounted at this canonical path, other than the one at "/"? */
static bool
is_mount_point(const char *path)
{
	struct stat root;
	struct stat st;

	return filesystem_mount_length(path) == (int) strlen(path) && stat(path, &st) == 0 &&
		   stat("/", &root) == 0 && st.st_dev != root.st_dev;
}

/*
 * If a ring directory is missing and a start may create it, return its nearest existing ancestor.
 * Otherwise return NULL.  "medium" is NULL if it is not known.
 *
 * A start may create the directory in two cases.  One is anywhere on a filesystem in memory, which
 * a reboot empties, unless the medium accepts other filesystems.  The other is directly under a
 * mount point, since a reboot can wipe a cloud instance's local disk.
 *
 * Anywhere else the device may just be absent, and a ring in a container's own files would be
 * lost.  A symbolic link that leads nowhere suggests an absent device too.  Nothing is ever
 * created inside the data directory.
 */
char *
place_ancestor_to_create_in(const char *directory, const char *data_directory, const Medium *medium)
{
	char *ancestor = pstrdup(directory);
	char resolved[PATH_MAX];
	char resolved_data[PATH_MAX];
	struct stat st;
	int missing = 0;

	for (; realpath(ancestor, resolved) == NULL; missing++)
	{
		if (errno != ENOENT || ancestor[0] == '\0' || lstat(ancestor, &st) == 0)
			return NULL;
		get_parent_directory(ancestor);
	}
	if (missing == 0 || realpath(data_directory, resolved_data) == NULL ||
		path_is_prefix_of_path(resolved_data, resolved))
		return NULL;
	if (filesystem_is_memory(resolved))
		return medium == NULL || medium->filesystems == FILESYSTEM_MEMORY ? pstrdup(resolved) :
																			NULL;
	return missing == 1 && is_mount_point(resolved) ? pstrdup(resolved) : NULL;
}
