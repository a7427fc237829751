/*
 * The simulated disk: a FUSE file, MOUNTPOINT/disk, kept in memory, whose writes each take a fixed
 * time however many are in flight.  Under a direct-I/O loop device it behaves
 * like network block storage.  places.py sets that up.
 *
 * With a limit on writes or on throughput, writes queue in order, and idle time earns no burst.
 * A limit of 0 is none.  Reads are never slowed.
 *
 * usage: slowdisk MOUNTPOINT GIGABYTES MICROSECONDS WRITES_PER_SECOND MEGABYTES_PER_SECOND
 */
#define FUSE_USE_VERSION 34

#include <errno.h>
#include <fuse3/fuse_lowlevel.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define DISK_INODE 2
#define NANOS 1000000000LL
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef struct Reply
{
	fuse_req_t request;
	size_t size;
	int64_t due;
} Reply;

static char *disk;
static off_t disk_size;
static int64_t latency;
static int64_t writes_per_second;
static int64_t bytes_per_second;
static int replies[2]; /* a pipe of Reply, in the order they fall due */

static struct stat
attributes(fuse_ino_t inode)
{
	if (inode == DISK_INODE)
		return (struct stat){.st_ino = inode,
							 .st_mode = S_IFREG | 0600,
							 .st_nlink = 1,
							 .st_size = disk_size};
	return (struct stat){.st_ino = inode, .st_mode = S_IFDIR | 0700, .st_nlink = 2};
}

static void
on_init(void *unused, struct fuse_conn_info *connection)
{
	connection->max_background = connection->congestion_threshold = 1024;
}

static void
on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct fuse_entry_param entry = {.ino = DISK_INODE,
									 .attr = attributes(DISK_INODE),
									 .attr_timeout = 1e6,
									 .entry_timeout = 1e6};

	if (strcmp(name, "disk") == 0)
		fuse_reply_entry(request, &entry);
	else
		fuse_reply_err(request, ENOENT);
}

static void
on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
	struct stat st = attributes(inode);

	fuse_reply_attr(request, &st, 1e6);
}

static void
on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		struct fuse_file_info *file)
{
	fuse_reply_buf(request, disk + offset, offset + (off_t) size > disk_size ? 0 : size);
}

/* How long this much work takes at that limit. */
static int64_t
nanos_for(int64_t amount, int64_t per_second)
{
	return per_second > 0 ? amount * NANOS / per_second : 0;
}

static void
on_write(fuse_req_t request, fuse_ino_t inode, const char *data, size_t size, off_t offset,
		 struct fuse_file_info *file)
{
	static int64_t next_turn;
	struct timespec now;
	int64_t begin;
	int64_t due;

	if (offset + (off_t) size > disk_size)
	{
		fuse_reply_err(request, ENOSPC);
		return;
	}
	clock_gettime(CLOCK_MONOTONIC, &now);
	begin = MAX(now.tv_sec * NANOS + now.tv_nsec, next_turn);
	next_turn = begin + MAX(nanos_for(1, writes_per_second), nanos_for(size, bytes_per_second));
	due = MAX(begin + latency, next_turn);
	memcpy(disk + offset, data, size);
	if (write(replies[1], &(Reply){request, size, due}, sizeof(Reply)) < 0)
		abort();
}

static void *
send_replies(void *unused)
{
	Reply reply;

	prctl(PR_SET_TIMERSLACK, 1);
	while (read(replies[0], &reply, sizeof(reply)) == sizeof(reply))
	{
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
						&(struct timespec){reply.due / NANOS, reply.due % NANOS}, NULL);
		fuse_reply_write(reply.request, reply.size);
	}
	return NULL;
}

int
main(int argc, char **argv)
{
	static const struct fuse_lowlevel_ops operations = {.init = on_init,
														.lookup = on_lookup,
														.getattr = on_getattr,
														.read = on_read,
														.write = on_write};
	struct fuse_args args = FUSE_ARGS_INIT(1, argv);
	struct fuse_session *session;
	pthread_t replier;

	if (argc != 6)
		return 2;
	disk_size = atoll(argv[2]) << 30;
	latency = atoll(argv[3]) * 1000;
	writes_per_second = atoll(argv[4]);
	bytes_per_second = atoll(argv[5]) << 20;
	disk = mmap(NULL, disk_size, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	session = fuse_session_new(&args, &operations, sizeof(operations), NULL);
	if (disk == MAP_FAILED || session == NULL || pipe(replies) != 0 ||
		fuse_session_mount(session, argv[1]) != 0)
		return 1;
	pthread_create(&replier, NULL, send_replies, NULL);
	return fuse_session_loop(session) != 0;
}
