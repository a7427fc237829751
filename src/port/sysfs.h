/*-------------------------------------------------------------------------
 *
 * sysfs.h
 *	  Ask the kernel about the device that a file is on.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_SYSFS_H
#define NVWAL_SYSFS_H

#define SHUTDOWNS_NOT_COUNTED (-1)

extern char *sysfs_device_of(int fd);
extern char *sysfs_attribute(const char *device, const char *name);
extern bool sysfs_is_on_device_mapper(const char *device);
extern int64 sysfs_unsafe_shutdowns(const char *device);

#endif
