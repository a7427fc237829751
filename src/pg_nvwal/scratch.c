/*-------------------------------------------------------------------------
 *
 * scratch.c
 *	  Run the server program in a scratch data directory, and read its answer.
 *
 * "postgres -C" loads the preloaded libraries only after it has taken the lock file of its data
 * directory.  In the real data directory, that would fail beside a running server, and would
 * replace a crashed server's postmaster.pid.  So the server gets a scratch directory, which holds
 * symbolic links into the real one.
 *
 * The caller must be in the real data directory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dirent.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pg_nvwal/pg_nvwal.h"
#include "pg_nvwal/scratch.h"
#include "utils/guc.h"

#define SEVERITY_END ":  "

/* These make the messages readable here, whatever the configuration says about logging. */
static const char *const logging_settings[] =
	{"lc_messages=C",	 "log_destination=stderr",	 "log_error_verbosity=default",
	 "log_line_prefix=", "log_min_messages=warning", NULL};

/*
 * Should this entry of the data directory get a link?  Most do, since a setting may name a file by
 * a relative path, as for a certificate.  Leave out postmaster.pid.  Also leave out "base" and the
 * pg_* directories other than pg_wal, where a library might remove files as it is loaded.
 */
static bool
should_link(const char *name)
{
	struct stat st;

	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, "postmaster.pid") == 0 ||
		strcmp(name, "base") == 0)
		return false;
	return strncmp(name, "pg_", 3) != 0 || strcmp(name, "pg_wal") == 0 ||
		   (stat(name, &st) == 0 && !S_ISDIR(st.st_mode));
}

/* Make the scratch directory with its links, and return its path, or NULL on failure. */
static char *
create_directory(const char *data_directory)
{
	const char *const parents[] = {getenv("TMPDIR"), "/dev/shm", "/tmp"};

	for (size_t i = 0; i < lengthof(parents); i++)
	{
		char *path;
		DIR *entries;
		const struct dirent *entry;
		bool is_complete = true;

		if (parents[i] == NULL || !is_absolute_path(parents[i]))
			continue;
		path = psprintf("%s/pg_nvwal-XXXXXX", parents[i]);
		canonicalize_path(path);
		if (mkdtemp(path) == NULL)
			continue;
		entries = opendir(".");
		while (entries != NULL && is_complete && (entry = readdir(entries)) != NULL)
			if (should_link(entry->d_name))
				is_complete = symlink(psprintf("%s/%s", data_directory, entry->d_name),
									  psprintf("%s/%s", path, entry->d_name)) == 0;
		if (entries != NULL && closedir(entries) == 0 && is_complete)
			return path;
		(void) rmtree(path, true);
	}
	return NULL;
}

static char *
replace_all(const char *text, const char *from, const char *to)
{
	StringInfoData result;

	initStringInfo(&result);
	for (const char *found; (found = strstr(text, from)) != NULL; text = found + strlen(from))
		appendStringInfo(&result, "%.*s%s", (int) (found - text), text, to);
	appendStringInfoString(&result, text);
	return result.data;
}

/*
 * Parse the module's records from the server's standard output.  Ignore what follows the last whole
 * record, which is the value that "postgres -C" prints.
 */
static Record *
read_records(const StringInfoData *out)
{
	const char *end = out->data + out->len;
	const char *at = out->data;
	Record *head = NULL;

	for (Record **tail = &head;; tail = &(*tail)->next)
	{
		const char *fields[3];

		for (size_t i = 0; i < lengthof(fields); i++)
		{
			if (at + strlen(at) >= end)
				return head;
			fields[i] = at;
			at += strlen(at) + 1;
		}

		/* A library that was loaded before nvwal may have printed lines of its own. */
		if (strrchr(fields[0], '\n') != NULL)
			fields[0] = strrchr(fields[0], '\n') + 1;
		*tail = palloc(sizeof(Record));
		**tail = (Record){fields[0], fields[1], fields[2]};
	}
}

/*
 * Parse the server's standard error into messages.  The server puts a tab after each newline within
 * a message, so join those lines first.
 */
static Message *
read_messages(const char *log)
{
	char *rest = replace_all(log, "\n\t", " ");
	Message *head = NULL;
	Message *last = NULL;

	for (char *line; (line = strsep(&rest, "\n")) != NULL;)
	{
		char *separator = strstr(line, SEVERITY_END);
		const char *text = separator ? separator + strlen(SEVERITY_END) : line;
		const char *severity = "";

		if (separator != NULL)
		{
			/*
			 * The severity is the last word before the separator.  An error in the command line is
			 * logged before our empty log_line_prefix takes effect, so it has a prefix.
			 */
			*separator = '\0';
			severity = strrchr(line, ' ') ? strrchr(line, ' ') + 1 : line;
		}
		if (last != NULL && strcmp(severity, "DETAIL") == 0)
			last->detail = text;
		else if (last != NULL && strcmp(severity, "HINT") == 0)
			last->hint = text;
		else if (last != NULL && strcmp(severity, "CONTEXT") == 0)
			last->context = text;
		else if (text[0] != '\0')
		{
			Message *message = palloc(sizeof(Message));

			*message = (Message){severity, text, "", "", ""};
			*(last ? &last->next : &head) = message;
			last = message;
		}
	}
	return head;
}

static int
add_settings(const char **argv, int count, const char *const *settings)
{
	for (; *settings != NULL; settings++)
	{
		argv[count++] = "-c";
		argv[count++] = *settings;
	}
	return count;
}

static int
count_strings(const char *const *list)
{
	int length = 0;

	while (list[length] != NULL)
		length++;
	return length;
}

static bool
run_in_new_directory(const Options *options, const char *const *arguments,
					 const char *const *settings, ScratchContents contents, ScratchRun *run)
{
	const char *data_directory = options->data_directory;
	const char *scratch = create_directory(data_directory);
	const char *own_settings[] = {psprintf("data_directory=%s", scratch ? scratch : ""),
								  psprintf(TRIAL_DATA_DIRECTORY "=%s", data_directory), NULL};
	const int setting_count = count_strings(settings) + count_strings(logging_settings) +
							  count_strings(own_settings);
	const char **argv = palloc0((4 + count_strings(arguments) + 2 * setting_count) * sizeof(*argv));
	int count = 0;
	ChildResult child;

	if (scratch == NULL)
		return false;
	if (contents == SCRATCH_NO_CONFIGURATION)
		(void) unlink(psprintf("%s/" PG_AUTOCONF_FILENAME, scratch));

	/* To compute shared_memory_size, the server must load the preloaded libraries. */
	argv[count++] = program_path(options, "postgres");
	argv[count++] = "-C";
	argv[count++] = "shared_memory_size";
	while (*arguments != NULL)
		argv[count++] = *arguments++;
	count = add_settings(argv, count, logging_settings);
	count = add_settings(argv, count, own_settings);
	(void) add_settings(argv, count, settings);

	child = child_run(argv, config_working_directory(), data_directory, SCRATCH_TIMEOUT_SECONDS);

	/* This removes the links, and does not follow them. */
	(void) rmtree(scratch, true);
	*run = (ScratchRun){.timed_out = child.timed_out,
						.status = child.status,
						.records = read_records(&child.out),
						.messages = read_messages(
							replace_all(child.err.data, scratch, data_directory))};
	return true;
}

/*
 * Run the server with these arguments, and then these "name=value" settings.  Both lists end with
 * NULL.  Returns false if no scratch directory could be made.
 *
 * Signals that would end this program are blocked until the scratch directory is removed.  If it
 * were left behind, a careless clean-up could follow its links into the real data directory.
 */
bool
scratch_run(const Options *options, const char *const *arguments, const char *const *settings,
			ScratchContents contents, ScratchRun *run)
{
	sigset_t interrupts;
	sigset_t before;
	bool has_run;

	sigemptyset(&interrupts);
	sigaddset(&interrupts, SIGHUP);
	sigaddset(&interrupts, SIGINT);
	sigaddset(&interrupts, SIGTERM);
	sigprocmask(SIG_BLOCK, &interrupts, &before);
	has_run = run_in_new_directory(options, arguments, settings, contents, run);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return has_run;
}

bool
scratch_has_record(const ScratchRun *run, const char *kind)
{
	for (const Record *record = run->records; record != NULL; record = record->next)
		if (strcmp(record->kind, kind) == 0)
			return true;
	return false;
}
