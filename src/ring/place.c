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
 * - the very directory in which it was made is there without it; or
 * - its mount point holds a filesystem that was made later, so its device was wiped or replaced.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "port/sysfs.h"
#include "ring/filesystem.h"
#include "ring/header.h"
#include "ring/place.h"

/* The path must be canonical.  If there is no such directory, only its mount point is filled in. */
RingPlace
place_describe(const char *directory)
{
	RingPlace place = {.mount_length = filesystem_mount_length(directory),
					   .unsafe_shutdowns = SHUTDOWNS_NOT_COUNTED};
	int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	RingOwner identity;

	if (fd < 0)
		return place;
	(void) ring_owner_of(directory, &identity);
	place.inode = identity.inode;
	place.birth_time = identity.birth_time;
	place.filesystem_id = filesystem_id(directory);
	place.unsafe_shutdowns = sysfs_unsafe_shutdowns(sysfs_device_of(fd));
	close(fd);
	return place;
}

/* A filesystem's ID can change with its device's number, so it counts only as a last resort. */
bool
place_is_same(const RingPlace *one, const RingPlace *other)
{
	return one->inode != 0 && one->inode == other->inode && one->birth_time == other->birth_time &&
		   (one->birth_time != 0 || one->filesystem_id == other->filesystem_id);
}

/*
 * The ring is missing from "directory", and its marker was made at "marked_at", in nanoseconds.
 * Is it certainly gone?  *finding gets a sentence on what is there now.
 */
bool
place_proves_ring_gone(const RingPlace *then, const char *directory, uint64 marked_at,
					   const char **finding)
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
		*finding =
			"Its directory is the one in which it was made, so the file was deleted or moved.";
		is_gone = true;
	}
	else if (now.mount_length > then->mount_length)
		*finding =
			psprintf("It was made before anything was mounted at \"%.*s\", and that mount may hide it.",
					 (int) now.mount_length, directory);
	else if (now.mount_length < then->mount_length)
		*finding = psprintf("Nothing is mounted at \"%s\", where its device was.", mount_point);
	else if (filesystem_made_at(mount_point) > marked_at)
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
