/*-------------------------------------------------------------------------
 *
 * config.c
 *	  Find a cluster's configuration, and ask the server program for its settings.
 *
 * It can be in the data directory, on the command line of the last start, or where Debian's
 * tools keep it.  A candidate counts only if it names this very data directory, since a
 * copy of a cluster has the original's postmaster.opts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/string.h"
#include "pg_nvwal/config.h"
#include "pg_nvwal/program.h"

#define MAX_ARGUMENTS 256
#define FIRST_ARGUMENT 3

/* "postgres -C NAME", and the arguments that lead it to the configuration. */
static const char *command[MAX_ARGUMENTS] = {NULL, "-C"};
static bool is_known;
static const char *likely_directory; /* of the configuration, even if it does not parse */

static char *
ask(const char *name)
{
	StringInfoData output;

	command[FIRST_ARGUMENT - 1] = name;
	if (!program_run(command, STDOUT_FILENO, &output) || output.len < 2)
		return NULL;
	output.data[output.len - 1] = '\0';
	return output.data;
}

static bool
leads_to(const char *data_directory)
{
	const char *named = ask("data_directory");
	struct stat one;
	struct stat other;

	return named != NULL && stat(named, &one) == 0 && stat(data_directory, &other) == 0 &&
		   one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static void
use_directory(const char *directory)
{
	command[FIRST_ARGUMENT] = "-D";
	command[FIRST_ARGUMENT + 1] = directory;
	command[FIRST_ARGUMENT + 2] = NULL;
}

/* The file has the program, and then each argument in double quotes, with no escapes. */
static bool
use_last_command_line(const char *data_directory)
{
	FILE *file = fopen(psprintf("%s/postmaster.opts", data_directory), "re");
	char *line = file ? pg_get_line(file, NULL) : NULL;
	char *rest = line ? strstr(line, " \"") : NULL;
	int count = FIRST_ARGUMENT + 2;

	if (file != NULL)
		fclose(file);
	if (rest == NULL || strrchr(rest, '"') == rest + 1)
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
		if (strstr(command[count], "config_file=") || strstr(command[count], "config-file="))
		{
			char *directory = pstrdup(strchr(command[count], '=') + 1);

			get_parent_directory(directory);
			likely_directory = directory;
		}
	}
	command[count] = NULL;
	return true;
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
		if (leads_to(data_directory))
			return true;
	}
	return false;
}

/* As for the server, -D may name the directory of the configuration instead. */
void
config_find(Options *options)
{
	const char *given = options->data_directory;

	if (given == NULL)
		return;
	command[0] = program_path(options, "postgres");
	likely_directory = given;
	use_directory(given);
	if (access(psprintf("%s/PG_VERSION", given), F_OK) != 0 && ask("data_directory") != NULL)
	{
		options->data_directory = ask("data_directory");
		is_known = true;
		return;
	}
	is_known = use_last_command_line(given) && leads_to(given);
	if (!is_known)
		use_directory(given);
	is_known = is_known || leads_to(given) || find_in_debian_layout(given);
}

/* False if no configuration was found, or it does not parse. */
bool
config_is_known(void)
{
	return is_known;
}

/* What this build says of a configuration that it cannot use, or "". */
char *
config_complaints(void)
{
	StringInfoData output;

	if (is_known)
		return pstrdup("");
	use_directory(likely_directory);
	command[FIRST_ARGUMENT - 1] = "data_directory";
	(void) program_run(command, STDERR_FILENO, &output);
	return output.data;
}

/* A setting's value, or NULL if it is empty or unknown. */
const char *
configured_value(const char *name)
{
	return is_known ? ask(name) : NULL;
}

/* The directory given as an option, else the configured one, else NULL. */
const char *
configured_ring_directory(const Options *options)
{
	const char *value = options->ring_directory ? options->ring_directory :
												  configured_value("nvwal.directory");

	return value == NULL || is_absolute_path(value) ?
			   value :
			   psprintf("%s/%s", options->data_directory, value);
}
