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
#include "ring/writer.h"

/* Each writer has a channel of its own: first the frames', then this one. */
#define STATE_CHANNEL RING_MAX_WRITES

typedef struct Device
{
	FrameFileHeader header;
	char path[MAXPGPATH];
	bool is_direct;
	int fds[STATE_CHANNEL + 1];
} Device;

extern bool device_open(Device *device, int fd, const char *path, const RingHeader *header);
extern void device_close(Device *device);
extern bool device_write(const Device *device, int channel, const char *buf, size_t count,
						 off_t offset);
extern bool device_read(const Device *device, char *unit, off_t offset);

#endif
