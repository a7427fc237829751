/*
 * A FUSE filesystem for pg_wal that passes its working directory through, and
 * takes a millisecond over each sync.
 */
#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYNC_MICROSECONDS 1000

static int root;

static const char *
below_root(const char *path)
{
	return path[1] != '\0' ? path + 1 : ".";
}

static int
result(ssize_t value)
{
	return value < 0 ? -errno : (int) value;
}

/* Every file belongs to the owner of the root, which is the servers' user. */
static int
slow_getattr(const char *path, struct stat *st, struct fuse_file_info *file)
{
	struct stat top;

	if (fstat(root, &top) != 0 ||
		(file ? fstat((int) file->fh, st) : fstatat(root, below_root(path), st, 0)) != 0)
		return -errno;
	st->st_uid = top.st_uid;
	return 0;
}

static int
slow_readdir(const char *path, void *buf, fuse_fill_dir_t fill, off_t offset,
			 struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
	DIR *dir = fdopendir(openat(root, below_root(path), O_RDONLY | O_DIRECTORY));

	if (dir == NULL)
		return -errno;
	for (struct dirent *entry = readdir(dir); entry != NULL; entry = readdir(dir))
		fill(buf, entry->d_name, NULL, 0, 0);
	return result(closedir(dir));
}

static int
slow_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
	int fd = openat(root, below_root(path), file->flags, mode);

	file->fh = fd;
	return fd < 0 ? -errno : 0;
}

static int
slow_open(const char *path, struct fuse_file_info *file)
{
	return slow_create(path, 0, file);
}

static int
slow_release(const char *path, struct fuse_file_info *file)
{
	return result(close((int) file->fh));
}

static int
slow_read(const char *path, char *buf, size_t size, off_t offset, struct fuse_file_info *file)
{
	return result(pread((int) file->fh, buf, size, offset));
}

static int
slow_write(const char *path, const char *buf, size_t size, off_t offset,
		   struct fuse_file_info *file)
{
	return result(pwrite((int) file->fh, buf, size, offset));
}

static int
slow_fsync(const char *path, int datasync, struct fuse_file_info *file)
{
	return result(usleep(SYNC_MICROSECONDS));
}

static int
slow_mkdir(const char *path, mode_t mode)
{
	return result(mkdirat(root, below_root(path), mode));
}

static int
slow_rmdir(const char *path)
{
	return result(unlinkat(root, below_root(path), AT_REMOVEDIR));
}

static int
slow_unlink(const char *path)
{
	return result(unlinkat(root, below_root(path), 0));
}

static int
slow_rename(const char *from, const char *to, unsigned int flags)
{
	return flags != 0 ? -EINVAL : result(renameat(root, below_root(from), root, below_root(to)));
}

int
main(int argc, char **argv)
{
	static const struct fuse_operations operations = {
		.getattr = slow_getattr,
		.readdir = slow_readdir,
		.create = slow_create,
		.open = slow_open,
		.release = slow_release,
		.read = slow_read,
		.write = slow_write,
		.fsync = slow_fsync,
		.mkdir = slow_mkdir,
		.rmdir = slow_rmdir,
		.unlink = slow_unlink,
		.rename = slow_rename,
	};

	/* The default slack would add 5% to each sync. */
	prctl(PR_SET_TIMERSLACK, 1);
	root = open(".", O_RDONLY | O_DIRECTORY);
	return fuse_main(argc, argv, &operations, NULL);
}
