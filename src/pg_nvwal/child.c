/*-------------------------------------------------------------------------
 *
 * child.c
 *	  Run a program as the owner of a cluster, and keep its output.
 *
 * The owner can write the cluster's configuration and postmaster.opts, and those say which files
 * the server reads and which libraries it loads.  So root must not run the server on them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pg_nvwal/child.h"
#include "port/timer.h"

#define POLL_INTERVAL_US 1000
#define EXIT_NOT_RUN 127

/*
 * If we are root, switch permanently to the user that owns this path.  If root owns it, we stay
 * root.  Returns false on failure.
 */
bool
child_become_owner(const char *path)
{
	const struct passwd *user;
	struct stat st;

	if (geteuid() != 0)
		return true;
	if (stat(path, &st) != 0)
		return false;
	if (st.st_uid == 0)
		return true;

	/* In a container, the owner may have no entry in /etc/passwd. */
	user = getpwuid(st.st_uid);
	return (user ? initgroups(user->pw_name, user->pw_gid) : setgroups(0, NULL)) == 0 &&
		   setgid(user ? user->pw_gid : st.st_gid) == 0 && setuid(st.st_uid) == 0;
}

/*
 * In the child, run the program.  It keeps none of our standard streams, so if it gets stuck, a
 * script that reads our output does not wait for it.
 */
static void
execute(const char *const *argv, const char *working_directory, const char *owned_path, int out,
		int err)
{
	if (dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0 &&
		dup2(open(DEVNULL, O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 && setsid() >= 0 &&
		child_become_owner(owned_path) && (chdir(working_directory) == 0 || chdir("/") == 0))
		execv(argv[0], (char *const *) argv);
	fprintf(stderr, "could not run \"%s\": %m\n", argv[0]);
	_exit(EXIT_NOT_RUN);
}

/*
 * Wait for the child to exit.  After the timeout, kill it and return false.  Do not wait for a
 * killed child: if it is blocked on a device, it cannot die until the device answers.
 */
static bool
wait_or_kill(pid_t pid, int timeout_seconds, int *status)
{
	const uint64 deadline = timer_now() + timeout_seconds * UINT64CONST(1000000000);

	while (waitpid(pid, status, timeout_seconds == CHILD_NO_TIMEOUT ? 0 : WNOHANG) == 0)
	{
		if (timer_now() > deadline)
		{
			(void) kill(pid, SIGKILL);
			return false;
		}
		pg_usleep(POLL_INTERVAL_US);
	}
	return true;
}

static void
read_and_close(int fd, StringInfo text)
{
	char buffer[4096];
	ssize_t count;

	initStringInfo(text);
	while ((count = pread(fd, buffer, sizeof(buffer), text->len)) > 0)
		appendBinaryStringInfo(text, buffer, (int) count);
	close(fd);
}

/*
 * Run a program without a shell, and collect its output.  If we are root, the program runs as the
 * owner of "owned_path".
 */
ChildResult
child_run(const char *const *argv, const char *working_directory, const char *owned_path,
		  int timeout_seconds)
{
	const int out = memfd_create("stdout", MFD_CLOEXEC);
	const int err = memfd_create("stderr", MFD_CLOEXEC);
	const pid_t pid = out >= 0 && err >= 0 ? fork() : -1;
	ChildResult result = {.status = W_EXITCODE(EXIT_NOT_RUN, 0)};

	if (pid < 0)
		ereport(FATAL, errmsg("could not run \"%s\": %m", argv[0]),
				errhint("Check the limits on processes, open files and memory."));
	if (pid == 0)
		execute(argv, working_directory, owned_path, out, err);
	result.timed_out = !wait_or_kill(pid, timeout_seconds, &result.status);
	read_and_close(out, &result.out);
	read_and_close(err, &result.err);
	return result;
}
