/*-------------------------------------------------------------------------
 *
 * errand.c
 *	  Run a job in a child process, and wait only so long for it.
 *
 * A system call on a hung device cannot be interrupted, so whoever has to go on meanwhile
 * must not make it.  A background worker would do, but may find no free slot, and the
 * postmaster would wait for it at a stop.
 *
 * A job shares memory with the server, but is no process of it: it takes no LWLock, and
 * raises no error.  A job of the postmaster inherits no open file.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "live/errand.h"
#include "miscadmin.h"
#include "port/timer.h"
#include "storage/pg_shmem.h"
#include "utils/ps_status.h"

/* Always exits with 0: an orphan can fall to the postmaster, which takes all else for a crash. */
static void
run_child(int (*job)(void), int answer_fd)
{
	int result;

	if (IsUnderPostmaster)
		set_ps_display("waiting for the ring's device");

	/* If it gets stuck, it must not keep the next server from starting. */
	if (shared_memory_type == SHMEM_TYPE_MMAP)
		(void) shmdt(UsedShmemSegAddr);
	for (int fd = STDERR_FILENO + 1; !IsUnderPostmaster && fd < FD_SETSIZE; fd++)
		if (fd != answer_fd)
			close(fd);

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

/* Return what the job does, which is not negative.  If no process can be had, run it here. */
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
		return job();

	/* The server's signal handlers are not for the child. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	pid = fork();
	if (pid == 0)
		run_child(job, ends[1]);
	sigprocmask(SIG_SETMASK, &before, NULL);
	close(ends[1]);
	result = pid < 0 ? job() : await_answer(ends[0], seconds);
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
