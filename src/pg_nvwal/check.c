/*-------------------------------------------------------------------------
 *
 * check.c
 *	  The check command: can this build run that cluster?
 *
 * It compares the cluster with this build's constants and features, has the server judge the
 * settings (see preflight.c), and asks a running server what its databases use.  For a stopped
 * cluster, it also checks whether a start would be refused because of the ring.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/heaptoast.h"
#include "catalog/catversion.h"
#include "catalog/pg_control.h"
#include "common/controldata_utils.h"
#include "pg_nvwal/child.h"
#include "pg_nvwal/pg_nvwal.h"
#include "pg_nvwal/preflight.h"
#include "port/compat.h"
#include "port/fileops.h"
#include "storage/large_object.h"

/*
 * What a database needs.  Each row is a letter and then a name: 'e' for an extension, 'l' for a
 * library, 'f' for a feature that this build lacks.  Objects from initdb have an OID below 16384.
 */
static const char *const needs_query =
	"SELECT 'e' || extname FROM pg_extension "
	"UNION SELECT 'l' || probin FROM pg_proc WHERE probin <> '' "
#ifndef USE_ICU
	"UNION SELECT 'fICU' FROM pg_database WHERE datname = current_database() AND datlocprovider = 'i' "
	"UNION SELECT 'fICU' FROM pg_collation c WHERE collprovider = 'i' AND (oid >= 16384 OR EXISTS "
	"(SELECT FROM pg_depend WHERE refclassid = c.tableoid AND refobjid = c.oid)) "
#endif
#ifndef USE_LIBXML
	"UNION SELECT 'fXML' FROM pg_attribute WHERE attrelid >= 16384 AND atttypid IN ('xml'::regtype, 'xml[]'::regtype) "
#endif
#ifndef USE_LZ4
	"UNION SELECT 'fLZ4' FROM pg_attribute WHERE attcompression = 'l' "
#endif
	"ORDER BY 1";

/*
 * The features that this build lacks.  Each has the configure option that enables it, and the
 * keywords of pg_hba.conf that need it.
 */
static const struct
{
	const char *option;
	const char *hba_words;
} lacking[] = {
#ifndef USE_OPENSSL
	{"--with-openssl", "hostssl,cert"},
	{"--with-ssl", ""},
#endif
#ifndef ENABLE_GSS
	{"--with-gssapi", "hostgssenc,gss"},
#endif
#ifndef USE_LDAP
	{"--with-ldap", "ldap"},
#endif
#ifndef USE_PAM
	{"--with-pam", "pam"},
#endif
#ifndef USE_ICU
	{"--with-icu", ""},
#endif
#ifndef USE_LIBXML
	{"--with-libxml", ""},
#endif
#ifndef USE_LZ4
	{"--with-lz4", ""},
#endif
#ifndef USE_ZSTD
	{"--with-zstd", ""},
#endif
#ifndef USE_LLVM
	{"--with-llvm", ""},
#endif
#ifndef USE_LIBXSLT
	{"--with-libxslt", ""},
#endif
#ifndef USE_SYSTEMD
	{"--with-systemd", ""},
#endif
#ifndef ENABLE_NLS
	{"--enable-nls", ""},
#endif
#ifndef HAVE_LIBSELINUX
	{"--with-selinux", ""},
#endif
#ifndef USE_LIBCURL
	{"--with-libcurl", ""},
#endif
#ifndef USE_LIBNUMA
	{"--with-libnuma", ""},
#endif
#ifndef USE_LIBURING
	{"--with-liburing", ""},
#endif
#ifndef USE_BONJOUR
	{"--with-bonjour", ""},
#endif
	{"--with-bsd-auth", "bsd"},
};

/*
 * The lines of pg_hba.conf that have an error, or use one of the given keywords.  If the running
 * server itself lacks a method, it shows an error for that line.  file_name is read through
 * to_jsonb() because PostgreSQL 15 has no such column.
 */
#define HBA_QUERY \
	"SELECT format('Line %%s of \"%%s\": %%s.', line_number, " \
	"coalesce(to_jsonb(r)->>'file_name', current_setting('hba_file')), " \
	"coalesce(error, 'this build lacks what it uses')) FROM pg_hba_file_rules r " \
	"WHERE error IS NOT NULL OR ARRAY[type, auth_method] && string_to_array('%s', ',')"

static char library_directory[MAXPGPATH];
static char share_directory[MAXPGPATH];
static int problems; /* each keeps the server from starting, or from running this cluster */
static int warnings; /* the server would start, but without its ring or one of its settings */

static void problem(const char *format, ...) pg_attribute_printf(1, 2);

static void
problem(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	printf("- ");
	vprintf(format, args);
	printf("\n");
	va_end(args);
	problems++;
}

/* Print a finding, with its detail and hint on lines of their own. */
static void
report_finding(const Finding *finding)
{
	printf("- %s: %s\n", finding->stops_start ? "The server would not start" : "Warning",
		   finding->message);
	if (finding->detail[0] != '\0')
		printf("  %s\n", finding->detail);
	if (finding->hint[0] != '\0')
		printf("  %s\n", finding->hint);
	if (finding->stops_start)
		problems++;
	else
		warnings++;
}

static void
compare(const char *what, uint32 cluster, uint32 build)
{
	if (cluster != build)
		problem("The cluster's %s is %u, and this build's is %u.", what, cluster, build);
}

/* Returns false for a cluster of another major version, which cannot be checked any further. */
static bool
check_constants(void)
{
	const char *version = textfile_line("PG_VERSION", 1);
	ControlFileData *control;
	bool crc_ok;

	/*
	 * -D may name the directory of the configuration.  If that configuration has errors, we could
	 * not learn the data directory from it, and are still in the configuration's directory.
	 */
	if (version == NULL && access("postgresql.conf", F_OK) == 0 && !config_is_known())
		ereport(FATAL, errmsg("the server rejects the configuration in this directory"),
				errdetail("%s", config_complaints()),
				errhint("Give the data directory to -D, to see the file and line of each error."));
	if (version == NULL)
		ereport(FATAL, errmsg("could not read PG_VERSION in the data directory: %m"),
				errhint("Name a data directory, and run this as the user that runs the server."));
	if (strcmp(version, PG_MAJORVERSION) != 0)
	{
		problem("The cluster is of PostgreSQL %s, and this build is of %s.", version,
				PG_MAJORVERSION);
		return false;
	}
	control = get_controlfile(".", &crc_ok);
	if (!crc_ok)
		problem("The control file is damaged, or from another kind of machine.");
	compare("catalog version", control->catalog_version_no, CATALOG_VERSION_NO);
	compare("alignment", control->maxAlign, MAXIMUM_ALIGNOF);
	compare("block size", control->blcksz, BLCKSZ);
	compare("segment size in blocks", control->relseg_size, RELSEG_SIZE);
	compare("WAL block size", control->xlog_blcksz, XLOG_BLCKSZ);
	compare("NAMEDATALEN", control->nameDataLen, NAMEDATALEN);
	compare("INDEX_MAX_KEYS", control->indexMaxKeys, INDEX_MAX_KEYS);
	compare("TOAST chunk size", control->toast_max_chunk_size, TOAST_MAX_CHUNK_SIZE);
	compare("large-object chunk size", control->loblksize, LOBLKSIZE);
	compare("USE_FLOAT8_BYVAL", control->float8ByVal, FLOAT8PASSBYVAL);
	return true;
}

static char *
expand(const char *path, const char *macro, const char *directory)
{
	return strncmp(path, macro, strlen(macro)) == 0 ?
			   psprintf("%s%s", directory, path + strlen(macro)) :
			   pstrdup(path);
}

/*
 * Is the file in a directory of this search path?  In the path, "macro" stands for "directory".  A
 * NULL path is just the macro.
 */
static bool
is_on_path(const char *file, const char *path, const char *macro, const char *directory)
{
	char *rest = pstrdup(path ? path : macro);

	for (char *entry; (entry = strsep(&rest, ":")) != NULL;)
		if (access(psprintf("%s/%s", expand(entry, macro, directory), file), R_OK) == 0)
			return true;
	return false;
}

/* Would this build's server find a library of this name? */
static bool
has_library(const char *name)
{
	static const char *path;

	if (path == NULL)
		path = config_value("dynamic_library_path");
	if (COMPAT_SEARCHES_FOR_LIBDIR && strncmp(name, "$libdir/", 8) == 0 &&
		strchr(name + 8, '/') == NULL && has_library(name + 8))
		return true;
	for (int no_suffix = 0; no_suffix < 2; no_suffix++)
	{
		char *file = psprintf("%s%s", name, no_suffix ? "" : DLSUFFIX);

		if (strchr(file, '/') ? access(expand(file, "$libdir", library_directory), R_OK) == 0 :
								is_on_path(file, path, "$libdir", library_directory))
			return true;
	}
	return false;
}

static void
check_library(const Options *options, const char *setting, const char *name)
{
	const char *source;

	if (has_library(name))
		return;
	problem("Library \"%s\", which \"%s\" names, is not installed.", name, setting);
	source = sources_of_settings(options, setting);
	if (source[0] != '\0')
		printf("  %s\n", source);
}

/* Report every missing library in a setting's list.  A start would report only the first. */
static void
check_library_list(const Options *options, const char *setting)
{
	const char *list = config_value(setting);
	ScratchRun run;

	if (list == NULL)
		return;
	if (!sources_split_list(options, list, &run))
	{
		problem("The libraries in \"%s\" could not be checked.  Run this as the user that runs the server, with nvwal installed in \"%s\".",
				setting, library_directory);
		return;
	}
	for (const Record *record = run.records; record != NULL; record = record->next)
		if (strcmp(record->kind, RECORD_LIBRARY) == 0)
			check_library(options, setting, record->first);
		else if (strcmp(record->kind, RECORD_BAD_LIST) == 0)
			report_finding(&(
				Finding){false,
						 psprintf("\"%s\" is not a valid list, so none of its libraries would be loaded",
								  setting),
						 sources_of_settings(options, setting),
						 "Separate the names with single commas, and leave none at the end."});
}

/* Given another build's configure options, report each feature that this build lacks. */
static void
compare_builds(const char *options)
{
	static const char *const modules[][2] = {{"--with-perl", "plperl"},
											 {"--with-python", "plpython3"},
											 {"--with-tcl", "pltcl"},
											 {"--with-uuid", "uuid-ossp"}};
	const char *format =
		"The cluster's last server was built %s, and this one is not.  PG_LIKE gives a build the same features.";

	for (size_t i = 0; i < lengthof(lacking); i++)
		if (strstr(options, lacking[i].option) != NULL)
			problem(format, lacking[i].option);

	/* A distribution builds these modules with the server, but need not install them. */
	for (size_t i = 0; i < lengthof(modules); i++)
		if (strstr(options, modules[i][0]) != NULL &&
			strstr(CONFIGURE_ARGS, modules[i][0]) == NULL && !has_library(modules[i][1]))
			problem(format, modules[i][0]);
}

/* A stopped cluster cannot be asked what it uses, so compare with the build that last ran it. */
static void
check_last_build(void)
{
	char *program = textfile_line("postmaster.opts", 1);
	ChildResult result;

	/* Root must not run a program that a file in the data directory names. */
	if (program == NULL || geteuid() == 0)
		return;

	/* The line has the path of postgres, and then its quoted arguments.  Keep the directory. */
	program[strcspn(program, "\"")] = '\0';
	get_parent_directory(program);
	program = psprintf("%s/pg_config", program);
	result = child_run((const char *[]){program, "--configure", NULL}, "/", ".",
					   SCRATCH_TIMEOUT_SECONDS);
	if (result.status == 0)
		compare_builds(result.out.data);
}

/*
 * Report what would stop a start, or make it warn.  For a stopped server, returns true if
 * pg_hba.conf was checked, which needs nvwal to be preloaded.  For a running server the result
 * means nothing, and check_server() checks that file.
 */
static bool
check_start(const Options *options, bool is_running)
{
	const Preflight preflight = preflight_run(options, PREFLIGHT_PROBE_DEVICE |
														   (is_running ? 0 : PREFLIGHT_READ_HBA));
	const Finding *refusal;

	for (const Finding *finding = preflight.findings; finding != NULL; finding = finding->next)
		report_finding(finding);
	if (preflight.not_checked != NULL)
		problem("%s", preflight.not_checked);
	if (preflight.not_checked != NULL || preflight.refusal != NULL)
		return false;

	if (!preflight.preloads_nvwal && config_value("nvwal.directory") != NULL)
		report_finding(
			&(Finding){false, "nvwal would use no ring, because it is not preloaded",
					   sources_of_settings(options, "shared_preload_libraries nvwal.directory"),
					   "Add nvwal to \"shared_preload_libraries\"."});
	if (!is_running && (refusal = status_find_refusal(options, &preflight)) != NULL)
		report_finding(refusal);
	return preflight.preloads_nvwal;
}

/* Check the configured libraries, then try a start.  Returns as check_start() does. */
static bool
check_configuration(const Options *options, bool is_running)
{
	const char *archive_library = config_value("archive_library");
	int problems_before;

	if (archive_library != NULL)
		check_library(options, "archive_library", archive_library);
	check_library_list(options, "session_preload_libraries");
	check_library_list(options, "oauth_validator_libraries");

	/*
	 * Skip the trial start if shared_preload_libraries has a problem.  The trial would only fail at
	 * the first missing library.
	 */
	problems_before = problems;
	check_library_list(options, "shared_preload_libraries");
	return problems == problems_before && check_start(options, is_running);
}

static void
check_database(const Options *options, const char *database, const char *control_path)
{
	StringInfoData rows;

	if (!query_run(options, database, needs_query, &rows))
		problem("Database \"%s\" could not be checked.", database);
	for (const char *row = rows.data; row < rows.data + rows.len; row += strlen(row) + 1)
		if (row[0] == 'f')
			problem("This build lacks %s, which database \"%s\" uses.", row + 1, database);
		else if (row[0] == 'l' && !has_library(row + 1))
			problem("Library \"%s\", which database \"%s\" uses, is not installed.", row + 1,
					database);
		else if (row[0] == 'e' && !is_on_path(psprintf("extension/%s.control", row + 1),
											  control_path, "$system", share_directory))
			problem("Extension \"%s\", which database \"%s\" uses, is not installed.", row + 1,
					database);
}

/* Check the running server's configure options and pg_hba.conf against this build. */
static void
check_server(const Options *options, const char *database)
{
	const char *words = "";
	StringInfoData rows;

	for (size_t i = 0; i < lengthof(lacking); i++)
		words = psprintf("%s,%s", words, lacking[i].hba_words);
	if (query_run(options, database, "SELECT setting FROM pg_config WHERE name = 'CONFIGURE'",
				  &rows))
		compare_builds(rows.data);
	if (!query_run(options, database, psprintf(HBA_QUERY, words), &rows))
		problem(
			"The server's build and pg_hba.conf could not be checked.  Connect as a superuser.");
	for (const char *row = rows.data; row < rows.data + rows.len; row += strlen(row) + 1)
		problem("%s", row);
}

/* Check each database that takes connections.  A datconnlimit of -2 marks an invalid one. */
static void
check_databases(const Options *options)
{
	static const char *const list =
		"SELECT datname FROM pg_database WHERE datallowconn AND datconnlimit <> -2 ORDER BY 1";
	const char *control_path = config_value("extension_control_path");
	const char *database = query_connect(options);
	StringInfoData names;

	if (database == NULL || !query_run(options, database, list, &names))
	{
		problem("The databases could not be checked.  " QUERY_CONNECT_HINT);
		return;
	}
	check_server(options, names.data);
	for (const char *name = names.data; name < names.data + names.len; name += strlen(name) + 1)
		check_database(options, name, control_path);
}

int
check_command(const Options *options)
{
	const char *server = program_path(options, "postgres");
	bool is_running;
	bool has_checked_hba = false;

	if (options->data_directory == NULL)
		ereport(FATAL, errmsg("no data directory specified"), errhint("Use -D, or set PGDATA."));
	if (!child_become_owner(options->data_directory) || chdir(options->data_directory) != 0)
		file_error("enter data directory", options->data_directory);
	get_pkglib_path(server, library_directory);
	get_share_path(server, share_directory);
	is_running = cluster_server_pid() != 0;
	if (check_constants())
	{
		has_checked_hba = check_configuration(options, is_running);
		if (is_running)
			check_databases(options);
		else
			check_last_build();
	}

	if (problems > 0)
		printf("Do not start this cluster with \"%s\" until the above is mended.\n", server);
	else if (warnings > 0)
		printf("\"%s\" would start, but not as the configuration asks.\n", server);
	else
		printf("\"%s\" can run this cluster.\n", server);
	if (!is_running)
		printf("The server is not running, so its %sextensions and collations were not checked.\n",
			   has_checked_hba ? "" : "pg_hba.conf, ");
	if (problems > 0)
		return EXIT_ERROR;
	return warnings > 0 ? EXIT_NOT_AS_CONFIGURED : EXIT_OK;
}
