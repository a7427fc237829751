/*
 * The simulated network: a relay between two Unix sockets that delivers all bytes
 * a fixed time late, however many are on their way.
 *
 * usage: slowlink LISTEN_PATH TARGET_PATH MICROSECONDS
 */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define NANOS 1000000000LL

typedef struct Packet
{
	int64_t due;
	ssize_t size; /* none ends the stream */
	char bytes[16384];
} Packet;

/* One direction of a connection. */
typedef struct Lane
{
	int from;
	int to;
	int packets[2]; /* a pipe of pointers */
} Lane;

static int64_t delay;

static void *
take(void *argument)
{
	const Lane *lane = argument;

	for (ssize_t size = 1; size > 0;)
	{
		Packet *packet = malloc(sizeof(Packet));
		struct timespec now;

		size = packet->size = read(lane->from, packet->bytes, sizeof(packet->bytes));
		clock_gettime(CLOCK_MONOTONIC, &now);
		packet->due = now.tv_sec * NANOS + now.tv_nsec + delay;
		if (write(lane->packets[1], &packet, sizeof(Packet *)) < 0)
			abort();
	}
	return NULL;
}

static void *
deliver(void *argument)
{
	const Lane *lane = argument;
	Packet *packet;

	while (read(lane->packets[0], &packet, sizeof(Packet *)) > 0 && packet->size > 0)
	{
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
						&(struct timespec){packet->due / NANOS, packet->due % NANOS}, NULL);
		if (write(lane->to, packet->bytes, packet->size) != packet->size)
			break;
		free(packet);
	}
	shutdown(lane->to, SHUT_RDWR);
	return NULL;
}

static void
open_lane(int from, int to)
{
	Lane *lane = malloc(sizeof(Lane));
	pthread_t thread;

	*lane = (Lane){.from = from, .to = to};
	if (pipe(lane->packets) != 0 || pthread_create(&thread, NULL, take, lane) != 0 ||
		pthread_create(&thread, NULL, deliver, lane) != 0)
		abort();
}

static int
attach(const char *path, int (*how)(int, const struct sockaddr *, socklen_t))
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (how(fd, (struct sockaddr *) &address, sizeof(address)) == 0)
		return fd;
	perror(path);
	exit(1);
}

int
main(int argc, char **argv)
{
	int listener;

	if (argc != 4)
		return 2;
	delay = strtoll(argv[3], NULL, 10) * 1000;
	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_TIMERSLACK, 1);
	listener = attach(argv[1], bind);
	listen(listener, 8);
	for (int near; (near = accept(listener, NULL, NULL)) >= 0;)
	{
		int far = attach(argv[2], connect);

		open_lane(near, far);
		open_lane(far, near);
	}
	return 1;
}
