/*-------------------------------------------------------------------------
 *
 * device.h
 *	  Durable writes to a ring file of format 2.  Private to this folder.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_BLOCK_DEVICE_H
#define NVWAL_BLOCK_DEVICE_H

#include "ring/block/layout.h"

typedef struct FileIdentity
{
	dev_t filesystem;
	ino_t inode;
} FileIdentity;

/* All that a process needs to write to the file.  It has no pointers, so it can be shared. */
typedef struct Device
{
	FrameFileHeader header;
	char path[MAXPGPATH];
	FileIdentity identity;
	bool is_direct;
} Device;

extern bool device_format(Device *device, int fd, const char *path, const RingHeader *header);
extern bool device_write(const Device *device, const char *buf, size_t count, off_t offset);
extern bool device_read(const Device *device, char *unit, off_t offset);

#endif
