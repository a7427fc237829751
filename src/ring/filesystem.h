/*-------------------------------------------------------------------------
 *
 * filesystem.h
 *	  Find a directory's kind of filesystem, its mount point and its identity.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FILESYSTEM_H
#define NVWAL_FILESYSTEM_H

/* A kind of filesystem.  The values are bits, so that a medium can accept several. */
typedef enum Filesystem
{
	FILESYSTEM_DAX = 1,
	FILESYSTEM_DISK = 2,
	FILESYSTEM_MEMORY = 4,
} Filesystem;

typedef struct FilesystemProbe
{
	Filesystem kind;
	const char *reason; /* a sentence on how we know */
} FilesystemProbe;

extern bool filesystem_is_memory(const char *path);
extern bool filesystem_is_copy_on_write(const char *path);
extern uint64 filesystem_id(const char *path);
extern int filesystem_mount_length(const char *directory);
extern char *filesystem_missing_mount(const char *directory);
extern int filesystem_root_length(const char *directory, int mount_length);
extern int filesystem_scratch_file(const char *directory);
extern bool filesystem_try_write(const char *directory);
extern FilesystemProbe filesystem_probe(const char *directory);

#endif
