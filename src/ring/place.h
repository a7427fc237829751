/*-------------------------------------------------------------------------
 *
 * place.h
 *	  The directory that a ring was made in, and whether it is still there.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PLACE_H
#define NVWAL_PLACE_H

struct Medium;

/* What a ring's directory was like when the ring was made.  Stored in markers. */
typedef struct RingPlace
{
	uint64 inode;			/* 0 if none of this is known */
	uint64 birth_time;		/* nanoseconds; 0 if the filesystem has none */
	uint64 filesystem_id;	/* see filesystem_id() */
	int64 unsafe_shutdowns; /* see sysfs_unsafe_shutdowns() */
	uint32 mount_length;	/* see filesystem_mount_length() */
	uint32 root_length;		/* see filesystem_root_length() */
} RingPlace;

extern RingPlace place_describe(const char *directory);
extern bool place_is_same(const RingPlace *one, const RingPlace *other);
extern bool place_proves_ring_gone(const RingPlace *then, const char *directory, uint64 marked_at,
								   bool changed_by_us, const char **finding);
extern char *place_ancestor_to_create_in(const char *directory, const char *data_directory,
										 const struct Medium *medium);

#endif
