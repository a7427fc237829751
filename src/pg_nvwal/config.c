/*-------------------------------------------------------------------------
 *
 * config.c
 *	  Ask the server program for a cluster's settings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pg_nvwal/config.h"
#include "port/fileops.h"

/* Run a program without a shell, and keep the first line that it prints. */
static bool
first_line_of(char *const *argv, char *line, int size)
{
	posix_spawn_file_actions_t actions;
	int ends[2];
	int status = 1;
	pid_t pid;
	FILE *output;
	bool spawned;

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, DEVNULL, O_WRONLY, 0);
	spawned = posix_spawn(&pid, argv[0], &actions, NULL, argv, environ) == 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);

	output = fdopen(ends[0], "r");
	if (output == NULL || fgets(line, size, output) == NULL)
		line[0] = '\0';
	if (output != NULL)
		fclose(output);
	line[strcspn(line, "\n")] = '\0';
	return spawned && waitpid(pid, &status, 0) == pid && status == 0;
}

/*
 * A setting's value, or NULL if it is empty or unknown: the configuration need
 * not be in the data directory, and may not parse.
 */
const char *
configured_value(const Options *options, const char *name)
{
	char self[MAXPGPATH];
	char directory[MAXPGPATH];
	char value[MAXPGPATH];
	char *argv[] = {NULL,
					"-C",
					unconstify(char *, name),
					"-D",
					unconstify(char *, options->data_directory),
					NULL};

	if (options->data_directory == NULL || find_my_exec(options->program, self) != 0)
		return NULL;
	path_parent(self, directory);
	argv[0] = psprintf("%s/postgres", directory);
	return first_line_of(argv, value, sizeof(value)) && value[0] != '\0' ? pstrdup(value) : NULL;
}

/* The directory given as an option, else the configured one, else NULL. */
const char *
configured_ring_directory(const Options *options)
{
	const char *value = options->ring_directory ? options->ring_directory :
												  configured_value(options, "nvwal.directory");

	return value == NULL || is_absolute_path(value) ?
			   value :
			   psprintf("%s/%s", options->data_directory, value);
}
