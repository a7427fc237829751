/*-------------------------------------------------------------------------
 *
 * program.c
 *	  Run one of the server's programs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pg_nvwal/program.h"
#include "port/fileops.h"

/* A program that is installed beside this one. */
char *
program_path(const Options *options, const char *name)
{
	char directory[MAXPGPATH];

	path_parent(options->program, directory);
	return psprintf("%s/%s", directory, name);
}

/* Run it without a shell, keep one of its output streams, and return whether it succeeded. */
bool
program_run(const char *const *argv, int stream, StringInfo output)
{
	posix_spawn_file_actions_t actions;
	char buffer[1024];
	int ends[2];
	int status = 1;
	ssize_t count;
	pid_t pid;
	bool spawned;

	initStringInfo(output);
	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
	posix_spawn_file_actions_addopen(&actions,
									 stream == STDOUT_FILENO ? STDERR_FILENO : STDOUT_FILENO,
									 DEVNULL, O_WRONLY, 0);
	spawned = posix_spawn(&pid, argv[0], &actions, NULL, (char *const *) argv, environ) == 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	while ((count = read(ends[0], buffer, sizeof(buffer))) > 0)
		appendBinaryStringInfo(output, buffer, (int) count);
	close(ends[0]);
	return spawned && waitpid(pid, &status, 0) == pid && status == 0;
}
