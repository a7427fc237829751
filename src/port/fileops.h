/*-------------------------------------------------------------------------
 *
 * fileops.h
 *	  Durable file operations.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_FILEOPS_H
#define NVWAL_FILEOPS_H

/* Stop with "could not <action> <path>" and errno's text. */
#define file_error(action, path) \
	ereport(FATAL, errcode_for_file_access(), errmsg("could not " action " \"%s\": %m", path))

extern bool path_exists(const char *path);
extern void path_parent(const char *path, char *parent);
extern ssize_t read_at(int fd, void *buf, size_t count, off_t offset);
extern void write_at(int fd, const char *path, const void *buf, size_t count, off_t offset);
extern void sync_file(int fd, const char *path);
extern void sync_directory(const char *path);
extern void close_keeping_errno(int fd);
extern void touch_file(int fd);
extern void rename_durably(const char *from, const char *to);
extern void remove_tree(const char *path);

#endif
