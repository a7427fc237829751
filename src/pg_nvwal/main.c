/*-------------------------------------------------------------------------
 *
 * main.c
 *	  pg_nvwal's command line.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <unistd.h>

#include "common/logging.h"
#include "getopt_long.h"
#include "pg_nvwal/pg_nvwal.h"
#include "port/version.h"

#define DEFAULT_SECONDS 10
#define MAX_SECONDS 3600
#define TRY_HELP errhint("Try \"pg_nvwal --help\" for more information.")

typedef struct Command
{
	const char *name;
	int (*run)(const Options *options);
	const char *argument; /* the name of its one argument, for messages; or NULL */
	bool argument_is_optional;
	bool argument_is_directory; /* so --directory can stand for it */
	bool takes_many;			/* any number of arguments */
	bool takes_ring;
	bool takes_json;
	bool takes_force;
	bool takes_seconds;
	bool is_discard;
} Command;

static const Command commands[] = {
	{"status", status_command, .takes_ring = true, .takes_json = true},
	{"drain", drain_command, .takes_ring = true},
	{"discard", discard_command, .takes_force = true, .is_discard = true},
	{"check", check_command},
	{"advise", advise_command, .argument_is_directory = true, .takes_many = true,
	 .takes_json = true, .takes_seconds = true},
	{"probe", probe_command, "directory", .argument_is_directory = true, .takes_json = true},
	{"list", rings_list_command, "directory", .argument_is_directory = true,
	 .argument_is_optional = true, .takes_json = true},
	{"remove", rings_remove_command, "nonce", .takes_force = true},
};

static void
usage(void)
{
	printf("pg_nvwal looks after the nvwal ring of a PostgreSQL cluster.\n"
		   "\nUsage:\n"
		   "  pg_nvwal status  [-D DATADIR] [--ring FILE] [--json]   are commits in a ring?\n"
		   "  pg_nvwal drain   [-D DATADIR] [--ring FILE]            move them to pg_wal\n"
		   "  pg_nvwal discard [-D DATADIR] [OPTION...]              give up a lost ring\n"
		   "  pg_nvwal check   [-D DATADIR]                          can this build run it?\n"
		   "  pg_nvwal advise  [-D DATADIR] [DIR...] [OPTION...]     would a ring in DIR help?\n"
		   "  pg_nvwal probe   DIR [--json]                          which medium is DIR?\n"
		   "  pg_nvwal list    [DIR] [--json]                        whose rings are in DIR?\n"
		   "  pg_nvwal remove  NONCE [--directory DIR] [--force]     delete an unneeded ring\n"
		   "\nOptions:\n"
		   "  -D, --pgdata=DATADIR  data directory (default: PGDATA)\n"
		   "      --directory=DIR   ring directory (default: the cluster's nvwal.directory)\n"
		   "      --ring=FILE       the ring, if it is no longer where the marker says\n"
		   "      --accept-loss     discard although the commits may be elsewhere\n"
		   "      --force           discard an intact ring, or remove one that may be needed\n"
		   "      --dry-run         say what a discard would lose, and change nothing\n"
		   "      --seconds=N       how long \"advise\" watches the load (default: 10)\n"
		   "      --json            print JSON, one object a line\n"
		   "  -V, --version         output version information, then exit\n"
		   "  -?, --help            show this help, then exit\n"
		   "\nThe exit status is 0 on success and 1 on an error.  \"status\" gives 2 if the\n"
		   "cluster needs nvwal for its next start, 3 if it would refuse to start, 4 if it\n"
		   "is running, and 5 if it cannot tell.  \"check\" gives 2 if the server would start,\n"
		   "but without its ring or without one of its settings.\n");
}

static int
parse_seconds(const char *text)
{
	char *end;
	const long seconds = strtol(text, &end, 10);

	if (*end != '\0' || seconds < 1 || seconds > MAX_SECONDS)
		ereport(FATAL, errmsg("invalid value for --seconds: \"%s\"", text),
				errhint("Use a whole number from 1 to %d.", MAX_SECONDS));
	return (int) seconds;
}

static void
parse_options(int argc, char **argv, Options *options)
{
	static const struct option known[] = {
		{"pgdata", required_argument, NULL, 'D'},
		{"directory", required_argument, NULL, 'd'},
		{"ring", required_argument, NULL, 'r'},
		{"json", no_argument, NULL, 'j'},
		{"force", no_argument, NULL, 'f'},
		{"accept-loss", no_argument, NULL, 'a'},
		{"dry-run", no_argument, NULL, 'n'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{"seconds", required_argument, NULL, 's'},
		{NULL, 0, NULL, 0},
	};
	const char *data_directory = getenv("PGDATA");
	int c;

	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], "-?") == 0)
			argv[i] = "--help";
	while ((c = getopt_long(argc, argv, "D:V", known, NULL)) != -1)
		switch (c)
		{
			case 'D':
				data_directory = optarg;
				break;
			case 'd':
				options->ring_directory = make_absolute_path(optarg);
				break;
			case 'r':
				if (access(psprintf("%s/.", optarg), F_OK) == 0)
					ereport(FATAL, errmsg("\"%s\" is a directory", optarg),
							errhint("Give --ring a ring file, or use --directory."));
				options->ring_file = make_absolute_path(optarg);
				break;
			case 'j':
				options->json = true;
				break;
			case 'f':
				options->force = true;
				break;
			case 'a':
				options->accept_loss = true;
				break;
			case 'n':
				options->dry_run = true;
				break;
			case 's':
				options->seconds = parse_seconds(optarg);
				break;
			case 'V':
				puts("pg_nvwal (nvwal) " NVWAL_VERSION " for PostgreSQL " PG_VERSION);
				exit(EXIT_OK);
			case 'h':
				usage();
				exit(EXIT_OK);
			default:
				ereport(FATAL, errmsg("invalid command line"), TRY_HELP);
		}
	if (data_directory != NULL && data_directory[0] != '\0')
		options->data_directory = make_absolute_path(data_directory);
}

static void
reject_option(const Command *command, const char *option, bool misplaced)
{
	if (misplaced)
		ereport(FATAL, errmsg("command \"%s\" does not take %s", command->name, option), TRY_HELP);
}

int
main(int argc, char **argv)
{
	char program[MAXPGPATH];
	Options options = {.program = program};
	const Command *command = NULL;

	pg_logging_init(argv[0]);

	/* If we had inherited SIG_IGN, we could not read a child's exit status. */
	(void) signal(SIGCHLD, SIG_DFL);

	/* Before any command changes the working directory. */
	if (find_my_exec(argv[0], program) != 0)
		ereport(FATAL, errmsg("could not find the directory of \"%s\"", argv[0]));
	parse_options(argc, argv, &options);
	if (optind == argc)
		ereport(FATAL, errmsg("no command specified"), TRY_HELP);
	for (size_t i = 0; i < lengthof(commands); i++)
		if (strcmp(commands[i].name, argv[optind]) == 0)
			command = &commands[i];
	if (command == NULL)
		ereport(FATAL, errmsg("unrecognized command \"%s\"", argv[optind]), TRY_HELP);

	/* Step over the command's name, or put the directory in its place as the first argument. */
	if (command->argument_is_directory && options.ring_directory != NULL)
		argv[optind] = pstrdup(options.ring_directory);
	else
		optind++;
	if (optind < argc && command->argument != NULL)
		options.argument = argv[optind++];
	else if (command->argument != NULL && !command->argument_is_optional)
		ereport(FATAL, errmsg("command \"%s\" needs a %s", command->name, command->argument),
				TRY_HELP);
	options.arguments = argv + optind;
	if (optind < argc && !command->takes_many)
		ereport(FATAL, errmsg("too many command-line arguments (first is \"%s\")", argv[optind]),
				TRY_HELP);
	reject_option(command, "--ring", options.ring_file != NULL && !command->takes_ring);
	reject_option(command, "--json", options.json && !command->takes_json);
	reject_option(command, "--force", options.force && !command->takes_force);
	reject_option(command, "--dry-run", options.dry_run && !command->is_discard);
	reject_option(command, "--accept-loss", options.accept_loss && !command->is_discard);
	reject_option(command, "--seconds", options.seconds != 0 && !command->takes_seconds);
	if (options.seconds == 0)
		options.seconds = DEFAULT_SECONDS;
	config_find(&options);
	return command->run(&options);
}
