/*-------------------------------------------------------------------------
 *
 * errand.c
 *	  Run a job in a child process, and wait only so long for it.
 *
 * A system call on a hung device cannot be interrupted, so whoever has to go on meanwhile
 * must not make it.  A background worker would do, but may find no free slot, and the
 * postmaster would wait for it at a stop.
 *
 * A job is no process of the server: it takes no LWLock, and cannot write to the log.  If it gets
 * stuck, it outlives the server, so it first lets go of all but the ring.  It has no other open
 * file, its working directory is "/", and it shares only the memory that came from errand_share().
 *
 * A job that takes too long is cancelled with a signal, and so is one whose parent has ended.  The
 * system call that it is in may still complete, but it then exits without doing anything more.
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
#include "live/errand.h"
#include "live/live.h"
#include "live/ring_lock.h"
#include "miscadmin.h"
#include "port/fileops.h"
#include "port/timer.h"
#include "storage/ipc.h"
#include "storage/pg_shmem.h"
#include "utils/ps_status.h"

#define MAX_SHARED 4

/* How many cancelled children a process remembers, to collect them once they have ended. */
#define MAX_CANCELLED 32

/* The postmaster sends most other signals to whole process groups. */
#define CANCEL_SIGNAL SIGALRM

int errand_ring_fd = -1;
void (*errand_on_cancel)(void);

static pid_t cancelled[MAX_CANCELLED];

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

/*
 * Core has no way to unmap dynamic shared memory without detaching from it for our parent too.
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
		bool is_ring = fd == errand_ring_fd || fd == ringlock_sender();

		if (fd > STDERR_FILENO && fd != answer_fd && fd != dirfd(fds) && !is_ring)
			close(fd);
	}
	if (fds != NULL)
		closedir(fds);
}

/* Always exit with 0: an orphan can fall to the postmaster, which takes all else for a crash. */
static void
on_cancel(int signal)
{
	if (errand_on_cancel != NULL)
		errand_on_cancel();
	_exit(0);
}

static void
allow_cancel(pid_t parent)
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

static void
run_child(int (*job)(void), int answer_fd, pid_t parent, bool takes_ring_away)
{
	int result;

	allow_cancel(parent);
	errand_ring_fd = ringlock_copy();
	if (takes_ring_away)
		ringlock_release();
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

static int
await_answer(int fd, int milliseconds)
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

/* Wait for those of our cancelled errands that have ended, so that no zombie stays. */
void
errand_collect_cancelled(void)
{
	for (int i = 0; i < MAX_CANCELLED; i++)
		if (cancelled[i] != 0 && waitpid(cancelled[i], NULL, WNOHANG) != 0)
			cancelled[i] = 0;
}

/*
 * Begin a job.  End it with errand_await(), or with errand_cancel() if that finds it stuck.  With
 * "takes_ring_away", the server lets go of the ring's file, and the job is the last to close it.
 */
Errand
errand_start(int (*job)(void), bool takes_ring_away)
{
	const pid_t parent = getpid();
	Errand errand = {.pid = -1};
	sigset_t all;
	sigset_t before;
	int ends[2];

	errand_collect_cancelled();
	if (pipe2(ends, O_CLOEXEC) != 0)
		return errand;

	/* The server's signal handlers are not for the child. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	errand.pid = fork();
	if (errand.pid == 0)
		run_child(job, ends[1], parent, takes_ring_away);
	sigprocmask(SIG_SETMASK, &before, NULL);

	close(ends[1]);
	if (errand.pid < 0)
		close(ends[0]);
	errand.answer_fd = ends[0];
	return errand;
}

/* Return what the job does, which is not negative.  The errand is over unless it is stuck. */
int
errand_await(Errand *errand, int milliseconds)
{
	const int result = errand->pid < 0 ? ERRAND_LOST :
										 await_answer(errand->answer_fd, milliseconds);
	int status = 0;

	if (errand->pid < 0 || result == ERRAND_STUCK)
		return result;
	close(errand->answer_fd);
	while (waitpid(errand->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS ? ERRAND_BUS_ERROR : result;
}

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

/* Wait for the result, and cancel the job if it is stuck. */
int
errand_finish(Errand errand, int seconds)
{
	const int result = errand_await(&errand, seconds * 1000);

	if (result == ERRAND_STUCK)
		errand_cancel(&errand);
	return result;
}

/* If no process can be had, the job is not run. */
int
errand_run(int (*job)(void), int seconds)
{
	return errand_finish(errand_start(job, false), seconds);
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
