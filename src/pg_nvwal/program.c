/*-------------------------------------------------------------------------
 *
 * program.c
 *	  Find and run the server's programs, and tell whether postgres has the core hook.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pg_nvwal/pg_nvwal.h"
#include "port/fileops.h"

/*
 * The path of one of the server's programs.  Use pg_nvwal's own directory if postgres is there too.
 * Otherwise, as before pg_nvwal is installed, use the bindir of the server that it was built for.
 */
char *
program_path(const Options *options, const char *name)
{
	char directory[MAXPGPATH];

	path_parent(options->program, directory);
	return psprintf("%s/%s", path_exists(psprintf("%s/postgres", directory)) ? directory : PGBINDIR,
					name);
}

/* Does postgres have the core hook?  Search its executable for a symbol that the hook exports. */
bool
program_has_hook(const Options *options)
{
	static const char symbol[] = "WalProviderApiVersion";
	const char *path = program_path(options, "postgres");
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat st;
	void *image;
	bool found;

	if (fd < 0 || fstat(fd, &st) != 0 ||
		(image = mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, fd, 0)) == MAP_FAILED)
		file_error("read file", path);
	found = memmem(image, st.st_size, symbol, sizeof(symbol)) != NULL;
	munmap(image, st.st_size);
	close(fd);
	return found;
}

/*
 * Run a program without a shell, and return whether it succeeded.  "stream" is STDOUT_FILENO or
 * STDERR_FILENO.  That stream is collected in "output", and the other is discarded.
 */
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
