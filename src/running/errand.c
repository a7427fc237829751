/*-------------------------------------------------------------------------
 *
 * errand.c
 *	  Run a function in a child process, with a timeout.
 *
 * A system call on a hung device cannot be interrupted.  So a process that must stay responsive
 * forks a child to make the call, and abandons the child if it takes too long.  We call such a
 * child an "errand", and the function that it runs its "job".  The job returns an int, which
 * comes back through a pipe.  A background worker would not do: there may be no free slot, and
 * the postmaster would wait for it at shutdown.
 *
 * An errand is not a server process.  It takes no LWLock, and cannot write to the log.  A stuck
 * one can outlive the server, so it first releases what it does not need.  It keeps the ring's
 * file, its pipe, and a socket through which it can hand over a new ring's lock (see ring_lock.c).
 * Its working directory is "/", though a job may enter the data directory for a moment.  The only
 * writable memory that it shares is a flat ring's mapping, and what came from errand_share().
 *
 * An errand that takes too long is cancelled with a signal, and so is one whose parent has
 * exited.  The system call that it is in may still complete, but it then only runs
 * errand_on_cancel, and exits.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/string.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "running/errand.h"
#include "running/internal.h"
#include "running/running.h"
#include "storage/ipc.h"
#include "storage/pg_shmem.h"
#include "utils/ps_status.h"

#define MAX_SHARED 4

/* How many cancelled children a process remembers, in order to reap them once they exit. */
#define MAX_CANCELLED 32

/*
 * The signal that cancels an errand.  Most others would not do, because the postmaster sends them
 * to a child's whole process group, which includes that child's errands.
 */
#define CANCEL_SIGNAL SIGALRM

int errand_ring_fd = -1;
void (*errand_on_cancel)(void);

static pid_t cancelled[MAX_CANCELLED];

/* The mappings that errand_share() has made. */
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
 * Like shmem_share(), for memory that errands use too.  It is a separate mapping, because an
 * errand that stayed attached to the server's shared memory would keep all of it from being
 * freed.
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

/*
 * Unmap all writable shared memory that the job does not need.  We go by /proc/self/maps, since
 * core cannot unmap a dynamic segment without also dropping our parent's reference to it.
 * Read-only mappings stay, since the C library has some.
 */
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
		char access[5];

		if (sscanf(line, "%p-%p %4s", (void **) &from, (void **) &to, access) == 3 &&
			strcmp(access, "rw-s") == 0 && !job_needs_mapping(from))
			munmap(from, to - from);
	}
	if (maps != NULL)
		fclose(maps);
}

/*
 * Close all inherited files but the ring, the socket for its lock, and the pipe to our parent.
 * The standard streams go to /dev/null, or a reader of the server's log would not get EOF.
 */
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
		bool is_ring = fd == errand_ring_fd || fd == ring_lock_sender();

		if (fd > STDERR_FILENO && fd != answer_fd && fd != dirfd(fds) && !is_ring)
			close(fd);
	}
	if (fds != NULL)
		closedir(fds);
}

/*
 * The handler of CANCEL_SIGNAL.  A cancelled errand exits with status 0, as one that has finished
 * does.  If its parent is gone, the postmaster may inherit it, and would take another status for a
 * crash.
 */
static void
on_cancel(int signal)
{
	if (errand_on_cancel != NULL)
		errand_on_cancel();
	_exit(0);
}

/* Unblock CANCEL_SIGNAL, and have the kernel send it when our parent exits. */
static void
enable_cancel_signal(pid_t parent)
{
	const struct sigaction action = {.sa_handler = on_cancel};
	sigset_t cancel;

	sigemptyset(&cancel);
	sigaddset(&cancel, CANCEL_SIGNAL);
	sigaction(CANCEL_SIGNAL, &action, NULL);
	sigprocmask(SIG_UNBLOCK, &cancel, NULL);
	if (prctl(PR_SET_PDEATHSIG, CANCEL_SIGNAL) != 0 || getppid() != parent)
		_exit(0);
}

/* The body of the child process.  Does not return. */
static void
run_child(int (*job)(void), int answer_fd, pid_t parent, bool releases_ring_lock)
{
	int result;

	enable_cancel_signal(parent);
	errand_ring_fd = ring_lock_copy();
	if (releases_ring_lock)
		ring_lock_release();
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
	close_keeping_errno(errand_ring_fd);
	while (write(answer_fd, &result, sizeof(result)) < 0 && errno == EINTR)
		continue;
	_exit(0);
}

/* Wait for the job's result on the pipe.  Returns ERRAND_STUCK or ERRAND_LOST if none comes. */
static int
read_result(int fd, int milliseconds)
{
	const uint64 until = timer_now() + milliseconds * UINT64CONST(1000000);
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

/* Reap those of our cancelled errands that have exited, so that they do not stay as zombies. */
void
errand_reap_cancelled(void)
{
	for (int i = 0; i < MAX_CANCELLED; i++)
		if (cancelled[i] != 0 && waitpid(cancelled[i], NULL, WNOHANG) != 0)
			cancelled[i] = 0;
}

/*
 * Fork a child to run "job".  Follow this with errand_await(), and with errand_cancel() if you
 * give up waiting.  With "releases_ring_lock", the child takes the ring's descriptor from the
 * server, so that the last close(), which may block, happens in the child.
 */
Errand
errand_start(int (*job)(void), bool releases_ring_lock)
{
	const pid_t parent = getpid();
	Errand errand = {.pid = -1};
	sigset_t all;
	sigset_t before;
	int ends[2];

	errand_reap_cancelled();
	if (pipe2(ends, O_CLOEXEC) != 0)
		return errand;

	/* The server's signal handlers are not for the child. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	errand.pid = fork();
	if (errand.pid == 0)
		run_child(job, ends[1], parent, releases_ring_lock);
	sigprocmask(SIG_SETMASK, &before, NULL);

	close(ends[1]);
	if (errand.pid < 0)
		close(ends[0]);
	errand.answer_fd = ends[0];
	return errand;
}

/*
 * Wait for an errand.  Returns the job's result, which must not be negative, or an ERRAND_ code.
 * After ERRAND_STUCK the child is still running; otherwise it has been reaped.
 */
int
errand_await(Errand *errand, int milliseconds)
{
	const int result = errand->pid < 0 ? ERRAND_LOST : read_result(errand->answer_fd, milliseconds);
	int status = 0;

	if (errand->pid < 0 || result == ERRAND_STUCK)
		return result;
	close(errand->answer_fd);
	while (waitpid(errand->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS ? ERRAND_BUS_ERROR : result;
}

/* Signal a stuck errand to exit, and do not wait for it. */
void
errand_cancel(Errand *errand)
{
	int unused = 0;

	(void) kill(errand->pid, CANCEL_SIGNAL);
	close(errand->answer_fd);
	while (unused < MAX_CANCELLED - 1 && cancelled[unused] != 0)
		unused++;
	cancelled[unused] = errand->pid;
}

/* Wait up to "seconds" for an errand, and cancel it on timeout.  Returns as errand_await(). */
int
errand_finish(Errand errand, int seconds)
{
	const int result = errand_await(&errand, seconds * 1000);

	if (result == ERRAND_STUCK)
		errand_cancel(&errand);
	return result;
}

/*
 * Run "job" in an errand, and wait as errand_finish() does.  If fork() fails, the job is not run,
 * and the result is ERRAND_LOST.
 */
int
errand_run(int (*job)(void), int seconds)
{
	return errand_finish(errand_start(job, false), seconds);
}

/* Has this process exited, even if it is not reaped yet?  Returns false if we cannot tell. */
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
