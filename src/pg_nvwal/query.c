/*-------------------------------------------------------------------------
 *
 * query.c
 *	  Send read-only queries to the running server, through psql.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "pg_nvwal/pg_nvwal.h"
#include "utils/pidfile.h"

/*
 * Point later queries at the socket that this cluster's postmaster.pid names, whatever the
 * environment says.  Returns a database that accepts a connection, or NULL.
 */
const char *
query_connect(const Options *options)
{
	static const char *const databases[] = {"postgres", "template1"};
	const char *pid_file = psprintf("%s/postmaster.pid", options->data_directory);
	const char *port = textfile_line(pid_file, LOCK_FILE_LINE_PORT);
	const char *host = textfile_line(pid_file, LOCK_FILE_LINE_SOCKET_DIR);
	StringInfoData rows;

	if (host == NULL || host[0] == '\0')
		host = textfile_line(pid_file, LOCK_FILE_LINE_LISTEN_ADDR);
	else if (!is_absolute_path(host) && host[0] != '@')
		host = psprintf("%s/%s", options->data_directory, host); /* libpq needs it absolute */
	unsetenv("PGHOSTADDR");
	unsetenv("PGSERVICE");
	setenv("PGOPTIONS", "-c default_transaction_read_only=on -c search_path=pg_catalog", 1);
	if (port == NULL || host == NULL || setenv("PGPORT", port, 1) != 0 ||
		setenv("PGHOST", strcmp(host, "*") == 0 ? "localhost" : host, 1) != 0)
		return NULL;
	for (size_t i = 0; i < lengthof(databases); i++)
		if (query_run(options, databases[i], "SELECT", &rows))
			return databases[i];
	return NULL;
}

/*
 * Run a NULL-terminated list of statements in one session, and return whether all succeeded.  In
 * "rows", each row ends with a zero byte, and "|" separates its columns.
 *
 * The database's name goes in PGDATABASE, because on the command line psql could mistake it for a
 * connection string.
 */
bool
query_run_all(const Options *options, const char *database, const char *const *statements,
			  StringInfo rows)
{
	const char **argv;
	int count = 0;

	while (statements[count] != NULL)
		count++;
	argv = palloc0((count + 4) * sizeof(char *));
	argv[0] = program_path(options, "psql");
	argv[1] = "-XAtwq0";
	argv[2] = "--set=ON_ERROR_STOP=1";
	for (int i = 0; i < count; i++)
		argv[3 + i] = psprintf("--command=%s", statements[i]);

	setenv("PGDATABASE", database, 1);
	return program_run(argv, STDOUT_FILENO, rows);
}

/* The same for one statement. */
bool
query_run(const Options *options, const char *database, const char *sql, StringInfo rows)
{
	return query_run_all(options, database, (const char *[]){sql, NULL}, rows);
}
