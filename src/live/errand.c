/*-------------------------------------------------------------------------
 *
 * errand.c
 *	  Run a job in a child process, and wait only so long for it.
 *
 * A system call on a hung device cannot be interrupted, so whoever has to go on meanwhile
 * must not make it.  A background worker would do, but may find no free slot, and the
 * postmaster would wait for it at a stop.
 *
 * A job is no process of the server: it takes no LWLock, and raises no error.  If it gets stuck,
 * it outlives the server, so it first lets go of all but the ring.  It has no other open file,
 * its working directory is "/", and it shares only the memory that came from errand_share().
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/string.h"
#include "live/errand.h"
#include "live/live.h"
#include "miscadmin.h"
#include "port/timer.h"
#include "storage/ipc.h"
#include "storage/pg_shmem.h"
#include "utils/ps_status.h"

#define MAX_SHARED 3

static struct
{
	void *address;
	Size size;
} shared[MAX_SHARED];
static int shared_count;

static void
unmap_shared(int code, Datum arg)
{
	for (; shared_count > 0; shared_count--)
		munmap(shared[shared_count - 1].address, shared[shared_count - 1].size);
}

/*
 * As shmem_share(), for memory that jobs use too.  It is a mapping of its own, because a process
 * that kept any part of the server's shared memory would keep all of that from being freed.
 */
void *
errand_share(Size size)
{
	void *address;

	if (process_shmem_requests_in_progress)
		return NULL;
	address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (address == MAP_FAILED)
		elog(FATAL, "could not map %zu bytes of shared memory for nvwal: %m", size);
	if (shared_count == 0)
		on_shmem_exit(unmap_shared, 0);
	Assert(shared_count < MAX_SHARED);
	shared[shared_count].address = address;
	shared[shared_count++].size = size;
	return address;
}

static bool
job_needs_mapping(const void *address)
{
	for (int i = 0; i < shared_count; i++)
		if (address == shared[i].address)
			return true;
	return address == nvwal_ring.base;
}

/* Core has no way to unmap dynamic shared memory without detaching from it for our parent too. */
static void
unmap_server_memory(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line;

	PGSharedMemoryDetach();
	while (maps != NULL && (line = pg_get_line(maps, NULL)) != NULL)
	{
		char *from;
		char *to;
		char sharing;

		if (sscanf(line, "%p-%p %*3c%c", (void **) &from, (void **) &to, &sharing) == 3 &&
			sharing == 's' && !job_needs_mapping(from))
			munmap(from, to - from);
	}
	if (maps != NULL)
		fclose(maps);
}

/* The standard streams too, or whoever reads the server's log would wait for their end. */
static void
close_server_files(int answer_fd)
{
	int null_fd = open(DEVNULL, O_RDWR);
	DIR *fds = opendir("/proc/self/fd");
	struct dirent *de;

	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fd != answer_fd)
			(void) dup2(null_fd, fd);
	while (fds != NULL && (de = readdir(fds)) != NULL)
	{
		int fd = (int) strtol(de->d_name, NULL, 10);
		bool is_ring = nvwal_ring.writer != NULL &&
					   (fd == nvwal_file.fd || fd == nvwal_ring.state_fd);

		if (fd > STDERR_FILENO && fd != answer_fd && fd != dirfd(fds) && !is_ring)
			close(fd);
	}
	if (fds != NULL)
		closedir(fds);
}

/* Always exits with 0: an orphan can fall to the postmaster, which takes all else for a crash. */
static void
run_child(int (*job)(void), int answer_fd)
{
	int result;

	if (IsUnderPostmaster)
		set_ps_display("waiting for the ring's device");

	/* Our parent's exit callbacks and critical section are not ours. */
	on_exit_reset();
	CritSectionCount = 0;
	close_server_files(answer_fd);
	unmap_server_memory();
	if (chdir("/") != 0)
		_exit(0);

	result = job();
	while (write(answer_fd, &result, sizeof(result)) < 0 && errno == EINTR)
		continue;
	_exit(0);
}

static int
await_answer(int fd, int seconds)
{
	const uint64 until = timer_now() + seconds * UINT64CONST(1000000000);
	struct pollfd answer = {.fd = fd, .events = POLLIN};
	int result;
	int ready;

	do
	{
		uint64 now = timer_now();

		ready = poll(&answer, 1, now < until ? (int) ((until - now) / 1000000) + 1 : 0);
	} while (ready < 0 && errno == EINTR);
	if (ready <= 0)
		return ERRAND_STUCK;
	return read(fd, &result, sizeof(result)) == sizeof(result) ? result : ERRAND_LOST;
}

/* Return what the job does, which is not negative.  If no process can be had, it is not run. */
int
errand_run(int (*job)(void), int seconds)
{
	static pid_t stuck;
	sigset_t all;
	sigset_t before;
	int ends[2];
	int result;
	int status = 0;
	pid_t pid;

	if (stuck != 0 && waitpid(stuck, NULL, WNOHANG) != 0)
		stuck = 0;
	if (pipe2(ends, O_CLOEXEC) != 0)
		return ERRAND_LOST;

	/* The server's signal handlers are not for the child. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	pid = fork();
	if (pid == 0)
		run_child(job, ends[1]);
	sigprocmask(SIG_SETMASK, &before, NULL);
	close(ends[1]);
	result = pid < 0 ? ERRAND_LOST : await_answer(ends[0], seconds);
	close(ends[0]);

	if (result == ERRAND_STUCK)
		stuck = pid;
	else
		while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
			continue;
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS ? ERRAND_BUS_ERROR : result;
}

/* Has anyone's errand surely ended, even if its parent has yet to notice? */
bool
errand_is_dead(pid_t pid)
{
	struct pollfd process = {.fd = (int) syscall(SYS_pidfd_open, pid, 0), .events = POLLIN};
	bool is_dead;

	if (process.fd < 0)
		return errno == ESRCH;
	is_dead = poll(&process, 1, 0) > 0;
	close(process.fd);
	return is_dead;
}
