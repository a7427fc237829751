/*
 * A library for LD_PRELOAD that appends a line to $TRACE_FILE for each call
 * that changes or syncs a file, or flushes a cache line:
 *
 *     pid caller call path [offset length]
 *
 * The caller is "nvwal" or "core".  With TRACE_KILL_AT=n, the server dies just
 * before the n-th of nvwal's file calls.  With TRACE_FAKE_DAX set, any file
 * whose path holds its value is granted MAP_SYNC, and fences are recorded too.
 * With TRACE_EINTR set, a signal interrupts every other posix_fallocate().
 * With TRACE_EXDEV set, a path that holds its value cannot be renamed, like a
 * directory in a lower layer of overlayfs.  While the file TRACE_HOLD exists,
 * a sync of pg_replslot with the marker in it hangs.  With TRACE_SLOW set, each
 * large write or data sync of a path that holds its value takes 50 ms more.  With TRACE_STOP_AT=n,
 * a process stops just before its n-th large write to a ring.  The watchdog's calls on the
 * marker's file "written" are left out unless TRACE_WRITTEN is set.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function))) dlsym(RTLD_NEXT, #function))
#define CALLER __builtin_return_address(0)

void pmem_flush(const void *addr, size_t len);
int pmem_msync(const void *addr, size_t len);
void pmem_drain(void);

/* Where the marker's copy says how far the ring is written. */
#define COPY_WRITTEN_OFFSET 1160

/* Append to a file, and return its new length. */
static off_t
append(const char *suffix, const char *text)
{
	char path[PATH_MAX];
	off_t length;
	int fd;

	snprintf(path, sizeof(path), "%s%s", getenv("TRACE_FILE"), suffix);
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		abort();
	length = lseek(fd, 0, SEEK_CUR);
	close(fd);
	return length;
}

/* The postmaster goes first, so that it cleans nothing up. */
static void
die(void)
{
	FILE *file = fopen("postmaster.pid", "r");
	char line[32];

	append("", "killed\n");
	if (file != NULL && fgets(line, sizeof(line), file) != NULL &&
		strtol(line, NULL, 10) == getppid())
	{
		/* Let the watchdog come round: it must not queue for a lock that dies with us. */
		usleep(1100 * 1000);
		kill(getppid(), SIGKILL);
	}
	raise(SIGKILL);
}

/* What the watchdog does by the clock can come between any two other steps. */
static int
is_by_the_clock(const char *call, const char *path, long long offset)
{
	static int is_making_segment;

	if (strstr(path, "xlogtemp.nvwal-next") || is_making_segment)
	{
		/* Its installation begins with a sync of the file, and ends with one of the directory. */
		if (strcmp(call, "sync") == 0)
			is_making_segment = strcmp(strrchr(path, '/'), "/pg_wal") != 0;
		return 1;
	}
	if (strstr(path, "/NVWAL-binding") && offset == COPY_WRITTEN_OFFSET)
		return 1;
	return strstr(path, "/written") && !strstr(path, ".tmp/") && getenv("TRACE_WRITTEN") == NULL;
}

static void
record(void *caller, const char *call, const char *path, long long offset, size_t length)
{
	const char *kill_at = getenv("TRACE_KILL_AT");
	int saved_errno = errno;
	char line[PATH_MAX + 100];
	Dl_info info;
	int ours = dladdr(caller, &info) &&
			   (strstr(info.dli_fname, "/nvwal.so") || strstr(info.dli_fname, "pg_nvwal"));

	/* Filling a new ring is one step, not hundreds. */
	if (getenv("TRACE_FILE") == NULL ||
		(strstr(path, ".ring") && strcmp(call, "write") == 0 && offset > 4096 && length == 4096))
		return;

	if (is_by_the_clock(call, path, offset))
		return;
	if (kill_at && ours && strncmp(call, "pmem", 4) != 0 &&
		append(".count", ".") == strtol(kill_at, NULL, 10))
		die();
	snprintf(line, sizeof(line), "%d %s %s %s %lld %zu\n", getpid(), ours ? "nvwal" : "core", call,
			 path, offset, length);
	append("", line);
	errno = saved_errno;
}

/* "path" is PATH_MAX zeros. */
static int
path_of(int fd, char *path)
{
	char link[64];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, PATH_MAX - 1) > 0;
}

static void
record_fd(void *caller, const char *call, int fd, long long offset, size_t length)
{
	char path[PATH_MAX] = "";
	char name[32];
	int saved_errno = errno;
	int flags = length > 0 ? fcntl(fd, F_GETFL) : 0;

	if (path_of(fd, path))
	{
		snprintf(name, sizeof(name), "%s%s%s", call, flags & O_DIRECT ? "_direct" : "",
				 (flags & O_DSYNC) && strstr(path, ".ring") ? "_dsync" : "");
		record(caller, name, path, offset, length);
	}
	errno = saved_errno;
}

int
fsync(int fd)
{
	const char *hold = getenv("TRACE_HOLD");

	while (hold && access(hold, F_OK) == 0 &&
		   faccessat(fd, "NVWAL-DO-NOT-DELETE-run-pg_nvwal-status", F_OK, 0) == 0)
		usleep(1000);
	record_fd(CALLER, "sync", fd, 0, 0);
	return REAL(fsync)(fd);
}

static void
delay_if_slow(int fd)
{
	const char *slow = getenv("TRACE_SLOW");
	char path[PATH_MAX] = "";

	if (slow && path_of(fd, path) && strstr(path, slow))
		usleep(50 * 1000);
}

int
fdatasync(int fildes)
{
	delay_if_slow(fildes);
	record_fd(CALLER, "sync", fildes, 0, 0);
	return REAL(fdatasync)(fildes);
}

ssize_t
pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	const char *stop_at = getenv("TRACE_STOP_AT");
	char path[PATH_MAX] = "";
	static long large_writes;

	if (n > 65536)
		delay_if_slow(fd);
	if (stop_at && path_of(fd, path) && strstr(path, ".ring") && n > 65536 &&
		++large_writes == strtol(stop_at, NULL, 10))
		raise(SIGSTOP);
	record_fd(CALLER, "write", fd, offset, n);
	return REAL(pwrite)(fd, buf, n, offset);
}

ssize_t
pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
	size_t length = 0;

	for (int i = 0; i < count; i++)
		length += iovec[i].iov_len;
	record_fd(CALLER, "write", fd, offset, length);
	return REAL(pwritev)(fd, iovec, count, offset);
}

int
rename(const char *old, const char *new)
{
	const char *lower = getenv("TRACE_EXDEV");

	if (lower && strstr(old, lower) && access(old, F_OK) == 0)
	{
		errno = EXDEV;
		return -1;
	}
	record(CALLER, "rename", new, 0, 0);
	return REAL(rename)(old, new);
}

int
mkdir(const char *path, mode_t mode)
{
	record(CALLER, "mkdir", path, 0, 0);
	return REAL(mkdir)(path, mode);
}

int
unlink(const char *name)
{
	if (access(name, F_OK) == 0)
		record(CALLER, "unlink", name, 0, 0);
	return REAL(unlink)(name);
}

int
remove(const char *filename)
{
	if (access(filename, F_OK) == 0)
		record(CALLER, "remove", filename, 0, 0);
	return REAL(remove)(filename);
}

int
posix_fallocate(int fd, off_t offset, off_t len)
{
	static int calls;

	if (getenv("TRACE_EINTR") && calls++ % 2 == 0)
		return EINTR;
	return REAL(posix_fallocate)(fd, offset, len);
}

void *
mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	const char *dax = getenv("TRACE_FAKE_DAX");
	char path[PATH_MAX] = "";

	if ((flags & MAP_SYNC) && dax && path_of(fd, path) && strstr(path, dax))
		flags &= ~MAP_SYNC;
	return REAL(mmap)(addr, len, prot, flags, fd, offset);
}

/* libpmem comes in with the module, after this library has been linked. */
static void *
in_libpmem(const char *name)
{
	return dlsym(dlopen("libpmem.so.1", RTLD_NOW), name);
}

/* Mappings are aligned to 2MB, so the offset is the file's, modulo that. */
void
pmem_flush(const void *addr, size_t len)
{
	record(CALLER, "pmem_flush", "-", (long long) ((size_t) addr % (2 << 20)), len);
	((__typeof__(&pmem_flush)) in_libpmem("pmem_flush"))(addr, len);
}

int
pmem_msync(const void *addr, size_t len)
{
	record(CALLER, "pmem_msync", "-", (long long) ((size_t) addr % (2 << 20)), len);
	return ((__typeof__(&pmem_msync)) in_libpmem("pmem_msync"))(addr, len);
}

void
pmem_drain(void)
{
	if (getenv("TRACE_FAKE_DAX"))
		record(CALLER, "pmem_fence", "CPU", 0, 0);
	((__typeof__(&pmem_drain)) in_libpmem("pmem_drain"))();
}
