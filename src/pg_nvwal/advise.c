/*-------------------------------------------------------------------------
 *
 * advise.c
 *	  The advise command: would a ring help here?
 *
 * It measures how long a commit waits on each device, and adds what PostgreSQL spends
 * around that.  "One client" commits in a loop on the server, so that gain is the most to
 * expect.  "Several" insert one row at a time, and share the CPUs with their commits.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "pg_nvwal/advise.h"
#include "pg_nvwal/config.h"
#include "pg_nvwal/measure.h"
#include "pg_nvwal/output.h"
#include "port/fileops.h"

#define TOTAL_SECONDS 12.0
#define CLIENTS 8
#define WORTHWHILE 1.2

/* CPU seconds, as "make bench" shows them on a current server. */
#define LOOP_WORK 4.5e-6   /* an INSERT and its COMMIT */
#define CLIENT_WORK 30e-6  /* the same from a client */
#define SLEEP_WORK 60e-6   /* a write, and sleeping for it; a lone commit waits for half */
#define STANDBY_WORK 30e-6 /* sending it, and receiving the answer */

/* An assumed 0.2 ms between two machines, and the wake-ups of the walsender and the walreceiver. */
#define ROUND_TRIP (200e-6 + 150e-6)

/* How long a commit waits, by itself and among several. */
typedef struct Wait
{
	double alone;
	double in_company;
	double work; /* the CPU time that the wait takes */
} Wait;

typedef struct Advice
{
	const Options *options;
	double seconds; /* for each measurement */
	int steps;
	int step;
	double fsync;
	bool any_helps;
} Advice;

static void
show_progress(Advice *advice, const char *directory)
{
	if (!isatty(STDERR_FILENO))
		return;
	fprintf(stderr, "\r\033[K");
	if (directory != NULL)
		fprintf(stderr, "Measuring %d of %d: %s", ++advice->step, advice->steps, directory);
}

static double
time_alone(Wait wait)
{
	return LOOP_WORK + wait.alone + Min(wait.work, SLEEP_WORK / 2);
}

/* Between the limits that the waits and the CPUs set, a server does worse than either. */
static double
time_in_company(Wait wait)
{
	double waiting = (CLIENT_WORK + wait.in_company) / CLIENTS;
	double working = (CLIENT_WORK + wait.work) /
					 (double) Min(sysconf(_SC_NPROCESSORS_ONLN), CLIENTS);

	return Max(waiting, working) + Min(waiting, working) / 2;
}

/* Among several, a stock commit waits for the fsync under way, and then for its own. */
static Wait
stock_wait(const Advice *advice, const Medium *medium)
{
	if (medium_needs_standby(medium))
		return (Wait){2 * advice->fsync + ROUND_TRIP, 3 * advice->fsync + 2 * ROUND_TRIP,
					  SLEEP_WORK + STANDBY_WORK};
	return (Wait){advice->fsync, 2 * advice->fsync, SLEEP_WORK};
}

static Wait
ring_wait(const Advice *advice, const char *directory, const Medium *medium)
{
	double alone;
	double overlap;

	if (medium_needs_standby(medium))
		return (Wait){ROUND_TRIP, 2 * ROUND_TRIP, STANDBY_WORK};
	alone = measure_ring(directory, medium, advice->seconds);
	if (medium->writers[0]->is_buffers)
		return (Wait){alone, alone, 0};
	overlap = CLIENTS * alone / measure_rings(directory, medium, advice->seconds, CLIENTS);
	return (Wait){alone, alone + alone / Max(overlap, 1), SLEEP_WORK};
}

/* The list that is configured, with nvwal in it. */
static const char *
preload_libraries(void)
{
	const char *libraries = configured_value("shared_preload_libraries");

	if (libraries == NULL)
		return "nvwal";
	return strstr(libraries, "nvwal") ? libraries : psprintf("%s, nvwal", libraries);
}

static const char *
remark_on(const Medium *medium, bool helps)
{
	if (!helps)
		return "nvwal would not help here.";
	if (medium_needs_standby(medium))
		return "It needs a synchronous standby on another machine.  The gain is over stock with such a standby, and assumes a disk like this one there and a round trip of 0.2 ms.";
	if (medium->loss == LOSS_IS_EXPECTED)
		return "A reboot or a power cut loses the last commits.";
	return NULL;
}

static void
print_choice(Advice *advice, const char *directory, const Medium *medium, Wait wait)
{
	Wait stock = stock_wait(advice, medium);
	double gain = time_alone(stock) / time_alone(wait);
	double gain_several = time_in_company(stock) / time_in_company(wait);
	bool helps = Max(gain, gain_several) >= WORTHWHILE;

	advice->any_helps |= helps;
	if (!advice->options->json)
		putchar('\n');
	output_begin(advice->options->json);
	output_text("medium", medium->name);
	output_text("directory", directory);
	output_decimal("commit_us", wait.alone * 1e6);
	output_decimal("gain", gain);
	output_decimal("gain_8_clients", gain_several);
	output_flag("helps", helps);
	output_text("survives", medium->survives);
	output_text("remark", remark_on(medium, helps));
	output_settings("settings", (const char *[]){"shared_preload_libraries", preload_libraries(),
												 "nvwal.directory", directory, "nvwal.medium",
												 medium->name, NULL});
	output_end();
}

/* A choice for the medium that suits the directory, and for each that must be on its like. */
static void
advise_on(Advice *advice, const char *directory)
{
	Filesystem kind = filesystem_probe(directory).kind;

	for (const Medium *medium = media; medium < media + media_count; medium++)
		if (medium == medium_for(kind) || medium->filesystems == (int) kind)
		{
			Wait wait;

			if (medium == medium_for(kind))
				show_progress(advice, directory);
			wait = ring_wait(advice, directory, medium);
			show_progress(advice, NULL);
			print_choice(advice, directory, medium, wait);
		}
}

static void
measure_stock(Advice *advice, const char *wal)
{
	show_progress(advice, wal);
	advice->fsync = measure_fsync(wal, advice->seconds);
	show_progress(advice, NULL);
	output_begin(advice->options->json);
	output_text("medium", "none");
	output_text("directory", wal);
	output_decimal("commit_us", advice->fsync * 1e6);
	output_decimal("gain", 1);
	output_decimal("gain_8_clients", 1);
	output_text("survives", "power loss");
	output_text("remark",
				"Stock PostgreSQL.  Each gain below is a multiple of its speed, for small commits.");
	output_settings("settings", (const char *[]){NULL});
	output_end();
}

static char *
resolve(const char *path)
{
	char *resolved = realpath(psprintf("%s/.", path), NULL);

	if (resolved == NULL)
		ereport(FATAL, errmsg("could not access directory \"%s\": %m", path),
				errhint("Give the data directory to -D, and name directories that exist."));
	return resolved;
}

static dev_t
device_of(const char *path)
{
	struct stat st;

	if (stat(path, &st) != 0)
		file_error("stat", path);
	return st.st_dev;
}

int
command_advise(const Options *options)
{
	Advice advice = {.options = options};
	char beside[MAXPGPATH];
	char **directories = options->arguments;
	bool try_beside;
	char *data;
	char *wal;
	int count = 0;

	if (options->data_directory == NULL)
		ereport(FATAL, errmsg("no data directory specified"), errhint("Use -D, or set PGDATA."));
	data = resolve(options->data_directory);
	wal = resolve(psprintf("%s/pg_wal", data));

	/* A ring can help on pg_wal's own disk too, outside the data directory. */
	path_parent(path_is_prefix_of_path(data, wal) ? data : wal, beside);
	try_beside = device_of(beside) == device_of(wal) && access(beside, W_OK) == 0;
	for (; directories[count] != NULL; count++)
	{
		directories[count] = resolve(directories[count]);
		if (path_is_prefix_of_path(data, directories[count]))
			ereport(FATAL, errmsg("\"%s\" is inside the data directory", directories[count]),
					errhint("A ring must be outside it."));
		close(filesystem_scratch_file(directories[count]));
		try_beside &= device_of(directories[count]) != device_of(wal);
	}

	advice.steps = 1 + count + try_beside;
	advice.seconds = Min(1, TOTAL_SECONDS / (2 * advice.steps));
	measure_stock(&advice, wal);
	for (int i = 0; i < count; i++)
		advise_on(&advice, directories[i]);
	if (try_beside)
		advise_on(&advice, beside);
	if (!advice.any_helps && !options->json)
		printf(
			"\nnvwal would not help with these directories.  Name one on a faster device, or in memory.\n");
	return EXIT_OK;
}
