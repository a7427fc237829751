/*-------------------------------------------------------------------------
 *
 * advise.c
 *	  The advise command: would a ring help here?
 *
 * It measures how long a commit waits on each device, and adds what PostgreSQL spends
 * around that.  "One client" commits in a loop on the server.  "Several" insert one row at a
 * time, and share the CPUs with their commits.  In the "mix" they run pgbench's transaction.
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
#define MIX_WORK 170e-6	   /* a transaction of pgbench */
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

typedef struct Choice
{
	const Medium *medium; /* NULL for stock */
	const char *directory;
	double wait; /* of a lone commit */
	double gain;
	double gain_several;
	double gain_mix;
} Choice;

typedef struct Advice
{
	double seconds; /* for each measurement */
	int steps;
	int step;
	double fsync;
	Choice *choices; /* stock is the first */
	int count;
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
time_in_company(Wait wait, double work)
{
	double waiting = (work + wait.in_company) / CLIENTS;
	double working = (work + wait.work) / (double) Min(sysconf(_SC_NPROCESSORS_ONLN), CLIENTS);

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
	overlap = RING_DEFAULT_WRITES * alone /
			  measure_rings(directory, medium, advice->seconds, RING_DEFAULT_WRITES);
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

static bool
helps(const Choice *choice)
{
	return Max(choice->gain, choice->gain_several) >= WORTHWHILE;
}

static const char *
remark_on(const Choice *choice)
{
	if (choice->medium == NULL)
		return "Stock PostgreSQL.  Each gain below is a multiple of its speed.";
	if (!helps(choice))
		return "nvwal would not help here.";
	if (medium_needs_standby(choice->medium))
		return "It needs a synchronous standby on another machine.  The gain is over stock with such a standby, and assumes a disk like this one there and a round trip of 0.2 ms.";
	if (choice->medium->loss == LOSS_IS_EXPECTED)
		return "A reboot or a power cut loses the last commits.";
	return NULL;
}

/* Room for a second of commits that each take a sector of 4kB, as they do on a disk. */
static int
ring_megabytes(const Choice *choice)
{
	int megabytes = 64;

	while (!choice->medium->writers[0]->is_buffers && megabytes < 256 &&
		   megabytes * 256 * (LOOP_WORK + choice->wait) < 1)
		megabytes *= 2;
	return megabytes;
}

static void
print_settings(const Choice *choice, bool with_size)
{
	if (choice->medium == NULL)
		output_settings("settings", (const char *[]){NULL});
	else
		output_settings("settings",
						(const char *[]){"shared_preload_libraries", preload_libraries(),
										 "nvwal.directory", choice->directory, "nvwal.medium",
										 choice->medium->name, with_size ? "nvwal.size" : NULL,
										 psprintf("%dMB", ring_megabytes(choice)), NULL});
}

static void
print_choice(const Choice *choice, bool json, bool is_recommended)
{
	output_begin(json);
	output_text("medium", choice->medium ? choice->medium->name : "none");
	output_text("directory", choice->directory);
	output_decimal("commit_us", choice->wait * 1e6);
	output_decimal("gain", choice->gain);
	output_decimal("gain_8_clients", choice->gain_several);
	output_decimal("gain_mix", choice->gain_mix);
	if (choice->medium != NULL)
		output_flag("helps", helps(choice));
	output_text("survives", choice->medium ? choice->medium->survives : "power loss");
	output_text("remark", remark_on(choice));
	if (json)
		output_flag("recommended", is_recommended);
	print_settings(choice, is_recommended);
	output_end();
}

/* The fastest that loses no commit in a power cut, and counts on no other machine. */
static const Choice *
recommend(const Advice *advice)
{
	const Choice *best = &advice->choices[0];

	for (const Choice *choice = best + 1; choice < advice->choices + advice->count; choice++)
		if (choice->medium->loss != LOSS_IS_EXPECTED && !medium_needs_standby(choice->medium) &&
			helps(choice) && choice->gain_mix > best->gain_mix)
			best = choice;
	return best;
}

static void
print_recommendation(const Choice *choice)
{
	if (choice->medium == NULL)
	{
		printf(
			"Recommendation: keep stock PostgreSQL.\n"
			"No ring in these directories is both faster and safe in a power cut.  Try one on a faster device.\n");
		return;
	}
	printf("Recommendation: medium %s.  It is the fastest choice that loses no commit in a power cut.\n"
		   "A real workload gains less than the %.1f times of clients that only commit: expect about %.1f times for a mix like pgbench's.\n",
		   choice->medium->name, Max(choice->gain, choice->gain_several), choice->gain_mix);
	output_begin(false);
	print_settings(choice, true);
}

static void
add_choice(Advice *advice, const char *directory, const Medium *medium, Wait wait)
{
	Wait stock = medium ? stock_wait(advice, medium) : wait;

	advice->choices[advice->count++] = (Choice){
		.medium = medium,
		.directory = directory,
		.wait = wait.alone,
		.gain = time_alone(stock) / time_alone(wait),
		.gain_several = time_in_company(stock, CLIENT_WORK) / time_in_company(wait, CLIENT_WORK),
		.gain_mix = time_in_company(stock, MIX_WORK) / time_in_company(wait, MIX_WORK),
	};
}

/* A choice for the medium that suits the directory, and for each that must be on its like. */
static void
advise_on(Advice *advice, const char *directory)
{
	Filesystem kind = filesystem_probe(directory).kind;

	for (const Medium *medium = media; medium < media + media_count; medium++)
		if (medium == medium_for(kind) || medium->filesystems == (int) kind)
		{
			if (medium == medium_for(kind))
				show_progress(advice, directory);
			add_choice(advice, directory, medium, ring_wait(advice, directory, medium));
		}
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
	Advice advice = {0};
	const Choice *best;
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
	advice.choices = palloc(advice.steps * media_count * sizeof(Choice));
	show_progress(&advice, wal);
	advice.fsync = measure_fsync(wal, advice.seconds);
	add_choice(&advice, wal, NULL, (Wait){.alone = advice.fsync});
	for (int i = 0; i < count; i++)
		advise_on(&advice, directories[i]);
	if (try_beside)
		advise_on(&advice, beside);
	show_progress(&advice, NULL);

	best = recommend(&advice);
	for (int i = 0; i < advice.count; i++)
	{
		print_choice(&advice.choices[i], options->json, &advice.choices[i] == best);
		if (!options->json)
			putchar('\n');
	}
	if (!options->json)
		print_recommendation(best);
	return EXIT_OK;
}
