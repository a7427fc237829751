/*-------------------------------------------------------------------------
 *
 * fileops.c
 *	  Durable file operations.
 *
 * Core has its own, but they obey "fsync = off" and differ between the server and frontend
 * programs.  The functions here that sync ignore that setting: once a ring is gone, what they wrote
 * is the only copy, and pg_rewind recovers a cluster with fsync off.
 *
 * A failure is FATAL, unless the function's comment says otherwise.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "port/fileops.h"

/* Does the path exist?  Any error but ENOENT, such as a lack of permission, is FATAL. */
bool
path_exists(const char *path)
{
	struct stat st;

	if (lstat(path, &st) == 0)
		return true;
	if (errno != ENOENT)
		file_error("stat", path);
	return false;
}

/* Store the directory that holds "path" in a buffer of MAXPGPATH bytes. */
void
path_parent(const char *path, char *parent)
{
	strlcpy(parent, path, MAXPGPATH);
	get_parent_directory(parent);
	if (parent[0] == '\0')
		strlcpy(parent, ".", MAXPGPATH);
}

/*
 * Read "count" bytes, retrying after short reads, and return how many were read.  If that is
 * fewer, errno says why, and is 0 at the end of the file.
 */
ssize_t
read_at(int fd, void *buf, size_t count, off_t offset)
{
	ssize_t done = 0;

	while ((size_t) done < count)
	{
		ssize_t n;

		errno = 0;
		n = pread(fd, (char *) buf + done, count - done, offset + done);
		if (n > 0)
			done += n;
		else if (errno != EINTR)
			break;
	}
	return done;
}

/* Write all of "count" bytes. */
void
write_at(int fd, const char *path, const void *buf, size_t count, off_t offset)
{
	ssize_t done = 0;

	while ((size_t) done < count)
	{
		ssize_t n;

		errno = ENOSPC; /* what a write of no bytes means */
		n = pwrite(fd, (const char *) buf + done, count - done, offset + done);
		if (n > 0)
			done += n;
		else if (errno != EINTR)
			file_error("write to file", path);
	}
}

void
sync_file(int fd, const char *path)
{
	if (fsync(fd) != 0)
		file_error("fsync", path);
}

void
sync_directory(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		file_error("open directory", path);
	sync_file(fd, path);
	close(fd);
}

/*
 * Set a file's times to now.  That is only a hint for programs that copy files, so errors are
 * ignored.
 */
void
touch_file(int fd)
{
	(void) futimens(fd, NULL);
}

/* Close "fd", unless it is negative, without changing errno. */
void
close_keeping_errno(int fd)
{
	int saved_errno = errno;

	if (fd >= 0)
		close(fd);
	errno = saved_errno;
}

/* Rename within one directory, and fsync the directory.  The caller has synced the file. */
void
rename_durably(const char *from, const char *to)
{
	char parent[MAXPGPATH];

	if (rename(from, to) != 0)
		file_error("rename", from);
	path_parent(to, parent);
	sync_directory(parent);
}

/* Remove a directory and its contents, if it exists.  Not durable. */
void
remove_tree(const char *path)
{
	if (path_exists(path) && !rmtree(path, true))
		file_error("remove directory", path);
}
