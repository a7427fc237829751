/*-------------------------------------------------------------------------
 *
 * config.c
 *	  Find a cluster's configuration, and ask the server program for its settings.
 *
 * The configuration can be in the data directory, on the command line of the last start, or where
 * Debian's tools keep it.  A candidate counts only if it names this very data directory, since a
 * copy of a cluster has the original's postmaster.opts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pg_nvwal/child.h"
#include "pg_nvwal/pg_nvwal.h"

#define MAX_ARGUMENTS 256
#define FIRST_ARGUMENT 3

/* "postgres -C NAME", and the arguments that lead it to the configuration. */
static const char *command[MAX_ARGUMENTS] = {NULL, "-C"};
static bool is_known;
static const char *given_directory;
static char working_directory[MAXPGPATH] = "/"; /* relative paths in the arguments start here */

/* The main file of a configuration that was found, but that the server rejects; or NULL. */
static const char *rejected_file;

typedef enum Candidate
{
	CANDIDATE_MATCHES,
	CANDIDATE_OTHER_CLUSTER,
	CANDIDATE_REJECTED, /* it is missing, or has errors */
} Candidate;

static ChildResult
run_command(const char *name)
{
	command[FIRST_ARGUMENT - 1] = name;
	return child_run(command, working_directory, given_directory, CHILD_NO_TIMEOUT);
}

/* A setting's value under the current arguments, or NULL if it is empty or the server fails. */
static char *
ask(const char *name)
{
	ChildResult result = run_command(name);

	if (result.status != 0 || result.out.len < 2)
		return NULL;
	result.out.data[result.out.len - 1] = '\0';
	return result.out.data;
}

/* Do the current arguments lead the server to this data directory? */
static Candidate
try_candidate(const char *data_directory)
{
	const char *named = ask("data_directory");
	struct stat one;
	struct stat other;

	if (named == NULL)
		return CANDIDATE_REJECTED;
	if (stat(named, &one) == 0 && stat(data_directory, &other) == 0 && one.st_dev == other.st_dev &&
		one.st_ino == other.st_ino)
		return CANDIDATE_MATCHES;
	return CANDIDATE_OTHER_CLUSTER;
}

static void
use_directory(const char *directory)
{
	command[FIRST_ARGUMENT] = "-D";
	command[FIRST_ARGUMENT + 1] = directory;
	command[FIRST_ARGUMENT + 2] = NULL;
}

/*
 * Take the arguments from postmaster.opts.  Returns false if it has none that we can use.  The file
 * has the program, and then each argument in double quotes, with no escapes.
 */
static bool
use_last_command_line(const char *data_directory)
{
	char *line = textfile_line(psprintf("%s/postmaster.opts", data_directory), 1);
	char *rest = line ? strstr(line, " \"") : NULL;
	int count = FIRST_ARGUMENT + 2;

	if (rest == NULL || strrchr(rest, '"') == rest + 1)
		return false;

	/* Only pg_upgrade gives -b, and its options, such as fsync=off, are not the cluster's. */
	if (strstr(rest, " \"-b\"") != NULL)
		return false;
	*strrchr(rest, '"') = '\0';
	use_directory(data_directory);
	for (rest += 2; rest != NULL && count < MAX_ARGUMENTS - 1; count++)
	{
		command[count] = rest;
		rest = strstr(rest, "\" \"");
		if (rest != NULL)
			*rest = '\0';
		rest = rest ? rest + 3 : NULL;
	}
	command[count] = NULL;
	return true;
}

/* The configuration file that the current arguments name, or NULL if there is no such file. */
static const char *
file_in_arguments(void)
{
	const char *directory = NULL;
	const char *file = NULL;

	for (const char **argument = command + FIRST_ARGUMENT + 1; *argument != NULL; argument++)
		if (strcmp(argument[-1], "-D") == 0)
			directory = *argument;
		else if (strstr(*argument, "config_file=") || strstr(*argument, "config-file="))
			file = strchr(*argument, '=') + 1;
	file = make_absolute_path(file ? file : psprintf("%s/postgresql.conf", directory));
	return access(file, F_OK) == 0 ? file : NULL;
}

/*
 * Does a -D in the current arguments name another data directory?  It does in the postmaster.opts
 * of a copied cluster.  Errors in the original's configuration must not be reported for the copy.
 */
static bool
arguments_name_other_cluster(void)
{
	struct stat given;
	struct stat named;

	for (const char **argument = command + FIRST_ARGUMENT + 1; *argument != NULL; argument++)
		if (strcmp(argument[-1], "-D") == 0 &&
			stat(psprintf("%s/global", *argument), &named) == 0 &&
			stat(psprintf("%s/global", given_directory), &given) == 0 &&
			(named.st_dev != given.st_dev || named.st_ino != given.st_ino))
			return true;
	return false;
}

static bool
find_in_debian_layout(const char *data_directory)
{
	const char *root = getenv("PG_CLUSTER_CONF_ROOT");
	glob_t clusters;

	if (glob(psprintf("%s/" PG_MAJORVERSION "/*/", root ? root : "/etc/postgresql"), 0, NULL,
			 &clusters) != 0)
		return false;
	for (size_t i = 0; i < clusters.gl_pathc; i++)
	{
		use_directory(clusters.gl_pathv[i]);
		if (try_candidate(data_directory) == CANDIDATE_MATCHES)
			return true;
	}
	return false;
}

/*
 * Find the cluster's configuration, for the functions below to use.
 *
 * As with postgres itself, -D may name the directory of the configuration.  In that case, replace
 * options->data_directory with the data directory that the configuration names.
 */
void
config_find(Options *options)
{
	const char *given = options->data_directory;
	Candidate last_start = CANDIDATE_OTHER_CLUSTER;
	Candidate in_directory;

	if (given == NULL)
		return;
	command[0] = program_path(options, "postgres");
	given_directory = given;
	if (getcwd(working_directory, sizeof(working_directory)) == NULL)
		strlcpy(working_directory, "/", sizeof(working_directory));
	use_directory(given);
	if (access(psprintf("%s/PG_VERSION", given), F_OK) != 0 && ask("data_directory") != NULL)
	{
		options->data_directory = ask("data_directory");
		is_known = true;
		return;
	}

	is_known = true;
	if (use_last_command_line(given) && !arguments_name_other_cluster())
		last_start = try_candidate(given);
	if (last_start == CANDIDATE_MATCHES)
		return;

	/*
	 * If the last start's configuration file has errors, do not fall back on another that happens
	 * to be valid.  But if it is the data directory's own postgresql.conf, try it again without the
	 * last start's arguments.
	 */
	if (last_start == CANDIDATE_REJECTED)
		rejected_file = file_in_arguments();
	if (rejected_file == NULL || strcmp(rejected_file, psprintf("%s/postgresql.conf", given)) == 0)
	{
		use_directory(given);
		in_directory = try_candidate(given);
		if (in_directory == CANDIDATE_MATCHES || find_in_debian_layout(given))
			return;
		use_directory(given);
		rejected_file = in_directory == CANDIDATE_REJECTED ? file_in_arguments() : NULL;
	}
	is_known = false;
}

/* False if no configuration was found, or it does not parse. */
bool
config_is_known(void)
{
	return is_known;
}

/* What the server says about the configuration in the directory that was given to -D. */
char *
config_complaints(void)
{
	return run_command("data_directory").err.data;
}

/* The main configuration file, even if it has errors; or NULL if none was found. */
const char *
config_file(void)
{
	static const char *file;

	if (file == NULL)
		file = is_known ? ask("config_file") : rejected_file;
	return file;
}

/* The arguments that lead the server to that file.  The list ends with NULL. */
const char *const *
config_arguments(void)
{
	return command + FIRST_ARGUMENT;
}

/* Where to run the server with those arguments. */
const char *
config_working_directory(void)
{
	return working_directory;
}

/* A setting's value, or NULL if it is empty or unknown. */
const char *
config_value(const char *name)
{
	return is_known ? ask(name) : NULL;
}

/* The ring directory: the value of --directory, or else of nvwal.directory, or else NULL. */
const char *
config_ring_directory(const Options *options)
{
	const char *value = options->ring_directory ? options->ring_directory :
												  config_value("nvwal.directory");

	return value == NULL || is_absolute_path(value) ?
			   value :
			   psprintf("%s/%s", options->data_directory, value);
}
