/*-------------------------------------------------------------------------
 *
 * advise.c
 *	  The advise command: would a ring help here?
 *
 * It samples the running workload (workload.c), times commits on each device (measure.c), and
 * forecasts the gain of each choice from both (forecast.c).  recommend.c prints the result.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "pg_nvwal/recommend.h"
#include "pg_nvwal/child.h"
#include "pg_nvwal/measure.h"
#include "pg_nvwal/pg_nvwal.h"
#include "port/fileops.h"

/* How long each device is timed for, in each of up to four ways. */
#define MEASURE_SECONDS 0.5

/*
 * Typical workloads, for the gains that are worked out from the devices alone: the number of
 * clients, and the CPU seconds that one transaction takes on modern hardware.
 */
#define CLIENTS 8
#define LOOP_CPU 4.5e-6	 /* an INSERT and its COMMIT, in a procedure */
#define INSERT_CPU 30e-6 /* the same from a client */
#define MIX_CPU 200e-6	 /* a transaction of pgbench */

/*
 * The CPU seconds of one fsync of pg_wal, and of one write to a block ring.  Stock's figure covers
 * two system calls, and waking all the sessions that wait.
 */
#define FSYNC_CPU 100e-6
#define RING_WRITE_CPU 60e-6

/*
 * The seconds that a synchronous standby's answer takes, without the standby's own write.  This
 * assumes 0.2 ms on the network, and adds the wake-ups of the walsender and the walreceiver.
 */
#define ROUND_TRIP (200e-6 + 150e-6)

/*
 * The most commits that one session is assumed to complete while it waits for pg_wal for as long as
 * an average fsync takes.  That would be 1 if all fsyncs took equally long, but some are quicker.
 */
#define MAX_COMMITS_PER_FSYNC_TIME 1.5

/* The device that pg_wal is on now. */
static struct
{
	dev_t device;
	CommitCost cost;
	double bandwidth;
} wal;

static void
show_progress(const char *doing, const char *directory)
{
	if (isatty(STDERR_FILENO))
		fprintf(stderr, "\r\033[K%s%s", doing, directory);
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

/* A stock commit that finds an fsync under way waits for that one, and then for its own. */
static CommitCost
measure_stock(const char *directory)
{
	const double fsync = measure_fsync(directory, MEASURE_SECONDS);

	return (
		CommitCost){.alone = fsync, .queued = 2 * fsync, .max_writes = 1, .write_cpu = FSYNC_CPU};
}

/*
 * Measure the cost of a small commit in a ring.  On medium "replicated" the cost is zero, because
 * the commit waits for no device.  The caller adds the wait for the standby.
 */
static CommitCost
measure_small_commits(const char *directory, const Medium *medium)
{
	double alone;
	double overlap;

	if (medium_needs_standby(medium))
		return (CommitCost){0};
	alone = measure_ring(directory, medium, MEASURE_SMALL_COMMIT, MEASURE_SECONDS);

	/* A ring that serves as the WAL buffers takes no lock, so its commits do not queue. */
	if (medium->writers[0]->is_buffers)
		return (CommitCost){.alone = alone, .queued = alone};

	/* Time several writers together, to see how many writes the device really works on at once. */
	overlap = RING_DEFAULT_WRITES * alone /
			  measure_concurrent_rings(directory, medium, MEASURE_SECONDS, RING_DEFAULT_WRITES);
	return (CommitCost){.alone = alone,
						.queued = alone + alone / Max(overlap, 1),
						.max_writes = RING_DEFAULT_WRITES,
						.write_cpu = RING_WRITE_CPU};
}

/*
 * Scale the cost of a small commit to the size of the workload's average commit, by timing commits
 * of that size.  The cost stays as it is if the ring is in memory, if no commits were sampled, or
 * if they average less than half a WAL page.
 */
static CommitCost
scale_to_average_commit(const Workload *workload, const Choice *choice, CommitCost cost)
{
	double bytes;
	double factor;

	if (workload->commits_per_second <= 0 || cost.max_writes == 0)
		return cost;
	bytes = workload->wal_bytes_per_second / workload->commits_per_second;
	if (bytes < XLOG_BLCKSZ / 2.0)
		return cost;
	factor = measure_ring(choice->directory, choice->medium,
						  (size_t) Min(bytes, (double) MEASURE_LARGE_COMMIT), MEASURE_SECONDS) /
			 cost.alone;
	cost.alone *= factor;
	cost.queued *= factor;
	return cost;
}

/*
 * Add the delay of a synchronous standby's answer to a cost.  The delay is at least ROUND_TRIP.
 *
 * A sampled wait for a standby includes the standby's own fsync, which a ring there would shorten.
 * So subtract that fsync, assuming that it takes as long as the sampled wait for our own pg_wal.
 */
static CommitCost
with_standby(const Workload *workload, CommitCost cost)
{
	cost.ack_delay = ROUND_TRIP;
	if (workload->replicating > 0 && workload->commits_per_second > 0)
		cost.ack_delay = Max(ROUND_TRIP, (workload->replicating - workload->committing) /
											 workload->commits_per_second);
	return cost;
}

static double
typical_gain(CommitCost present, CommitCost planned, int clients, double cpu_seconds)
{
	return forecast_typical(present, planned, clients, cpu_seconds,
							(double) sysconf(_SC_NPROCESSORS_ONLN));
}

/*
 * The gain over stock if commits had the cost "planned".  It is for the sampled workload, or for
 * pgbench if there is no usable sample.
 */
static Gain
expected_gain(const Advice *advice, CommitCost planned, bool needs_standby)
{
	const Workload *workload = &advice->workload;
	CommitCost present = wal.cost;
	double gain;

	if (advice->waits_for_standby || needs_standby)
	{
		present = with_standby(workload, present);
		planned = with_standby(workload, planned);
	}
	if (workload->why_unknown == NULL)
		return forecast_workload(workload, present, planned, wal.bandwidth);
	gain = typical_gain(present, planned, CLIENTS, MIX_CPU);
	return (Gain){gain, gain};
}

static void
add_choice(Advice *advice, const char *directory, const Medium *medium)
{
	const Workload *workload = &advice->workload;
	const bool needs_standby = medium_needs_standby(medium);
	const CommitCost small = measure_small_commits(directory, medium);
	const CommitCost present = needs_standby ? with_standby(workload, wal.cost) : wal.cost;
	const CommitCost planned = needs_standby ? with_standby(workload, small) : small;
	Choice *choice = &advice->choices[advice->count++];

	*choice = (Choice){
		.medium = medium,
		.directory = directory,
		.needs_hook = needs_standby && !advice->has_hook,
		.commit_seconds = planned.alone + planned.ack_delay,
		.gain_loop = typical_gain(present, planned, 1, LOOP_CPU),
		.gain_inserts = typical_gain(present, planned, CLIENTS, INSERT_CPU),
		.gain_mix = typical_gain(present, planned, CLIENTS, MIX_CPU),
	};
	choice->gain = expected_gain(advice, scale_to_average_commit(workload, choice, small),
								 needs_standby);
	choice->gain_with_hook = choice->gain.throughput;

	/* An unpatched server leaves a commit to pg_wal if it waits for a standby. */
	if (advice->waits_for_standby && !advice->has_hook && !needs_standby)
		choice->gain = (Gain){1, 1};

	/* If the directory is on another disk, also forecast the gain of moving pg_wal there. */
	if (small.max_writes > 0 && device_of(directory) != wal.device)
		choice->gain_moved_wal = expected_gain(advice, measure_stock(directory), false).throughput;
}

/*
 * Add a choice for the medium that suits the directory best.  Also add one for each medium that
 * works only on this kind of filesystem, as "replicated" does on tmpfs.
 */
static void
add_choices_in(Advice *advice, const char *directory)
{
	const Filesystem kind = filesystem_probe(directory).kind;

	show_progress("Timing ", directory);
	for (const Medium *medium = media; medium < media + media_count; medium++)
		if (medium == medium_for(kind) || medium->filesystems == (int) kind)
			add_choice(advice, directory, medium);
}

/* Time the device of pg_wal, and add stock PostgreSQL as the first choice. */
static void
add_stock(Advice *advice, const char *wal_directory)
{
	Workload *workload = &advice->workload;

	show_progress("Timing ", wal_directory);
	wal.cost = measure_stock(wal_directory);

	/* The server's own WAL competes with the measurement, so add it to the result. */
	if (workload->why_unknown == NULL)
		wal.bandwidth = workload->wal_bytes_per_second + measure_bandwidth(wal_directory);

	/*
	 * The sampled rate counts XIDs, so it includes subtransactions and asynchronous commits, which
	 * do not wait for pg_wal.  A commit that does wait takes about one fsync or more.  So cap the
	 * rate at what the sessions that were seen waiting could have committed.
	 */
	if (workload->committing > 0)
		workload->commits_per_second = Min(workload->commits_per_second,
										   MAX_COMMITS_PER_FSYNC_TIME * workload->committing /
											   wal.cost.alone);
	advice->choices[advice->count++] = (Choice){.directory = wal_directory,
												.commit_seconds = wal.cost.alone,
												.gain_loop = 1,
												.gain_inserts = 1,
												.gain_mix = 1};
}

/* Do commits wait for a synchronous standby?  Without a usable sample, go by the configuration. */
static bool
commits_wait_for_standby(const Workload *workload)
{
	const char *level;

	if (workload->why_unknown == NULL)
		return workload->replicating > 0;
	level = config_value("synchronous_commit");
	return config_value("synchronous_standby_names") != NULL && level != NULL &&
		   strcmp(level, "local") != 0 && strcmp(level, "off") != 0;
}

int
advise_command(const Options *options)
{
	Advice advice = {.has_hook = program_has_hook(options)};
	char beside[MAXPGPATH];
	char **directories = options->arguments;
	bool try_beside;
	char *data;
	char *wal_directory;
	int count = 0;

	if (options->data_directory == NULL)
		ereport(FATAL, errmsg("no data directory specified"), errhint("Use -D, or set PGDATA."));
	if (!child_become_owner(options->data_directory) && errno != ENOENT)
		file_error("become the owner of", options->data_directory);
	data = resolve(options->data_directory);
	wal_directory = resolve(psprintf("%s/pg_wal", data));
	wal.device = device_of(wal_directory);

	/*
	 * A ring can help on pg_wal's own disk too, but must be outside the data directory.  So unless
	 * a directory on that disk was named, try the parent of the data directory, or the parent of
	 * pg_wal if pg_wal is a link to somewhere else.
	 */
	path_parent(path_is_prefix_of_path(data, wal_directory) ? data : wal_directory, beside);
	try_beside = device_of(beside) == wal.device && access(beside, W_OK) == 0;
	for (; directories[count] != NULL; count++)
	{
		directories[count] = resolve(directories[count]);
		if (path_is_prefix_of_path(data, directories[count]))
			ereport(FATAL, errmsg("\"%s\" is inside the data directory", directories[count]),
					errhint("A ring must be outside it."));
		close(filesystem_scratch_file(directories[count]));
		try_beside &= device_of(directories[count]) != wal.device;
	}
	if (chdir(data) != 0)
		file_error("enter data directory", data);

	/* Sample the load first, because timing the devices disturbs it. */
	show_progress("Watching the load of ", data);
	advice.workload = workload_sample(options);
	advice.waits_for_standby = commits_wait_for_standby(&advice.workload);

	advice.choices = palloc((size_t) (count + 2) * media_count * sizeof(Choice));
	add_stock(&advice, wal_directory);
	for (int i = 0; i < count; i++)
		add_choices_in(&advice, directories[i]);
	if (try_beside)
		add_choices_in(&advice, beside);
	show_progress("", "");

	recommend_print(&advice, options->json);
	return EXIT_OK;
}
