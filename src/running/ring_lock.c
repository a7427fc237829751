/*-------------------------------------------------------------------------
 *
 * ring_lock.c
 *	  Hold the flock on the ring's file for all the server's processes.
 *
 * The flock tells pg_nvwal and other servers that a ring is in use.  It must be held for as long
 * as any process could write to the ring, even if the postmaster has been killed.  An inherited
 * descriptor would do that.  But the ring can be replaced, and an idle backend cannot be told to
 * close one descriptor and take another.
 *
 * So the processes inherit a socket pair instead.  We send the locked descriptor into it with
 * SCM_RIGHTS, and leave that message in the queue.  The kernel keeps the file open until some
 * process receives the message, or until the last one has closed the receiving socket.
 *
 * A running server releases the lock only after it has drained the ring and given it up.  A
 * commit that is stuck at the device may still write to that file, but nobody will read it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "running/internal.h"
#include "running/running.h"

static int sender = -1;
static int receiver = -1;

/* A message of one byte, with room for one descriptor. */
typedef struct Message
{
	struct msghdr header;
	struct iovec data;
	char byte;
	union
	{
		size_t alignment;
		char room[CMSG_SPACE(sizeof(int))];
	} control;
} Message;

static struct msghdr *
init_message(Message *message)
{
	memset(message, 0, sizeof(*message));
	message->data = (struct iovec){&message->byte, 1};
	message->header = (struct msghdr){.msg_iov = &message->data,
									  .msg_iovlen = 1,
									  .msg_control = &message->control,
									  .msg_controllen = sizeof(message->control)};
	return &message->header;
}

/*
 * Move a descriptor to a high number if possible, and return it.  Before 18, the postmaster
 * subtracts the descriptors that it finds open from max_files_per_process, and with the lowest
 * setting has none to spare.  It looks only at low numbers.
 */
static int
move_to_high_fd(int fd)
{
	const int higher = fcntl(fd, F_DUPFD_CLOEXEC, 128);

	if (higher < 0)
		return fd;
	close(fd);
	return higher;
}

/* Create the socket pair.  The postmaster calls this before it forks the server's processes. */
void
ring_lock_open(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
		ereport(FATAL, errcode_for_socket_access(),
				errmsg("could not create a socket for the ring's lock: %m"));
	sender = move_to_high_fd(ends[0]);
	receiver = move_to_high_fd(ends[1]);
}

/* Close this process's sockets.  It must not write to any ring afterwards. */
void
ring_lock_close(void)
{
	if (sender < 0)
		return;
	close(sender);
	close(receiver);
	sender = receiver = -1;
}

/* Return the socket that ring_lock_hold() sends on, or -1.  It does not keep any ring open. */
int
ring_lock_sender(void)
{
	return sender;
}

/*
 * Queue this locked descriptor, so that the file stays open and locked after the caller closes
 * it.  Returns false with errno set on failure.
 */
bool
ring_lock_hold(int fd)
{
	Message message;
	struct cmsghdr *control = CMSG_FIRSTHDR(init_message(&message));

	control->cmsg_level = SOL_SOCKET;
	control->cmsg_type = SCM_RIGHTS;
	control->cmsg_len = CMSG_LEN(sizeof(fd));
	memcpy(CMSG_DATA(control), &fd, sizeof(fd));
	return sendmsg(sender, &message.header, MSG_NOSIGNAL) == 1;
}

/* Return a descriptor of the ring's file that shares the lock, or -1. */
int
ring_lock_copy(void)
{
	Message message;
	int fd = -1;

	if (recvmsg(receiver, init_message(&message), MSG_PEEK | MSG_CMSG_CLOEXEC) == 1 &&
		CMSG_FIRSTHDR(&message.header) != NULL)
		memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof(fd));
	return fd;
}

/* Empty the queue.  The lock is then released, unless someone has a ring_lock_copy() open. */
void
ring_lock_release(void)
{
	char byte;

	while (recv(receiver, &byte, 1, 0) == 1)
		continue;
}
