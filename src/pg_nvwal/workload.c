/*-------------------------------------------------------------------------
 *
 * workload.c
 *	  Sample what the sessions of a running server spend their time on.
 *
 * This needs nothing but a stock server.  It reads pg_stat_activity a few hundred times, each in
 * a transaction of its own, so that it holds back no cleanup of the rows that the load updates.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "pg_nvwal/pg_nvwal.h"
#include "pg_nvwal/measure.h"
#include "pg_nvwal/workload.h"

#define SAMPLES_PER_SECOND 100
#define MAX_SAMPLES 500

/* With fewer sightings of an active session than this, the shares would be guesses. */
#define MIN_SIGHTINGS 20

#define RUN_UNDER_LOAD "For a forecast, run this again while it is under its usual load."

/* Returns a sentence on why sampling would show nothing, or an empty string if it would work. */
static const char *const obstacle_query =
	"SELECT CASE WHEN pg_is_in_recovery() THEN 'This server is a standby.  For a forecast, run this on the primary.' "
	"WHEN NOT pg_has_role('pg_read_all_stats', 'usage') "
	"THEN 'This user cannot see other sessions.  Connect as a member of pg_read_all_stats.' "
	"WHEN NOT current_setting('track_activities')::bool THEN 'track_activities is off.  For a forecast, turn it on.' "
	"ELSE '' END";

/* The time, the XID counter, and the WAL insert position in bytes. */
static const char *const counters_query =
	"SELECT extract(epoch FROM clock_timestamp()), pg_snapshot_xmax(pg_current_snapshot()), "
	"pg_current_wal_insert_lsn() - '0/0'";

/*
 * Take one sample, and then sleep for a random time.  The first five columns count the sessions in
 * each state of a Workload, in the order of its fields.  The sixth counts those that are in use:
 * running a statement, or inside a transaction.
 *
 * A session with no XID is not counted as committing.  It waits for pg_wal only to evict a page,
 * which no ring speeds up.  A session that has been idle for a second is taken to have no work.
 * lower() is needed because the case of wait events' names differs between majors.
 */
#define SAMPLE_QUERY \
	"PREPARE sample AS SELECT count(*) FILTER (WHERE state = 'active'), " \
	"count(*) FILTER (WHERE backend_xid IS NOT NULL AND lower(wait_event) IN " \
	"('walwrite', 'walsync', 'walinitwrite', 'walinitsync', 'commitdelay')), " \
	"count(*) FILTER (WHERE wait_event = 'SyncRep' AND wait_event_type = 'IPC'), " \
	"count(*) FILTER (WHERE wait_event_type = 'Lock'), " \
	"count(*) FILTER (WHERE state LIKE 'idle%%' AND state_change > now() - interval '1 s'), " \
	"count(*) FILTER (WHERE state <> 'idle'), " \
	"pg_sleep(2 * %f * random()) FROM pg_stat_get_activity(NULL) " \
	"WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"

/* Split a line into numbers.  Those that it lacks are 0. */
static void
parse_numbers(const char *text, double *numbers, int count)
{
	for (int i = 0; i < count; i++)
	{
		char *end;

		text += strcspn(text, "0123456789");
		numbers[i] = strtod(text, &end);
		text = end;
	}
}

/*
 * Return the CPU seconds used so far, and set how many CPUs there are.  In a container with a
 * quota, both are the container's.  Otherwise they are the machine's.
 */
static double
read_cpu_seconds(double *cpus)
{
	const char *quota = textfile_line("/sys/fs/cgroup/cpu.max", 1);
	const char *usage = textfile_line("/sys/fs/cgroup/cpu.stat", 1);
	const char *machine = textfile_line("/proc/stat", 1);
	double numbers[8];

	if (quota != NULL && usage != NULL && strncmp(quota, "max", 3) != 0)
	{
		parse_numbers(quota, numbers, 2);
		*cpus = numbers[0] / numbers[1];
		parse_numbers(usage, numbers, 1);
		return numbers[0] / 1e6;
	}

	/* Add up the times in /proc/stat, except the fourth and fifth, which are idle and iowait. */
	parse_numbers(machine ? machine : "", numbers, lengthof(numbers));
	*cpus = (double) sysconf(_SC_NPROCESSORS_ONLN);
	return (numbers[0] + numbers[1] + numbers[2] + numbers[5] + numbers[6] + numbers[7]) /
		   (double) sysconf(_SC_CLK_TCK);
}

/* Parse a row, and return the next. */
static const char *
parse_row(const char *row, double *numbers, int count)
{
	parse_numbers(row, numbers, count);
	return row + strlen(row) + 1;
}

static int
compare_doubles(const void *one, const void *other)
{
	return (*(const double *) one > *(const double *) other) -
		   (*(const double *) one < *(const double *) other);
}

/* The rows are the counters, the samples, and the counters again. */
static void
add_up_rows(Workload *workload, const char *row, int samples)
{
	double before[3];
	double after[3];
	double in_use[MAX_SAMPLES];
	double clients;

	row = parse_row(row, before, lengthof(before));
	for (int i = 0; i < samples; i++)
	{
		double counts[6];

		row = parse_row(row, counts, lengthof(counts));
		workload->active += counts[0] / samples;
		workload->committing += counts[1] / samples;
		workload->replicating += counts[2] / samples;
		workload->blocked += counts[3] / samples;
		workload->with_clients += counts[4] / samples;
		in_use[i] = counts[5];
	}
	(void) parse_row(row, after, lengthof(after));
	workload->commits_per_second = (after[1] - before[1]) / (after[0] - before[0]);
	workload->wal_bytes_per_second = (after[2] - before[2]) / (after[0] - before[0]);

	/*
	 * A session's state and its wait event are not read at the same instant, so more sessions may
	 * seem to wait than to be active.
	 */
	workload->active = Max(workload->active,
						   workload->committing + workload->replicating + workload->blocked);

	/*
	 * A connection pool has spare sessions, which are idle but have no client at work.  To leave
	 * those out, estimate the number of clients as the 98th percentile of the sessions in use at
	 * once.
	 */
	qsort(in_use, samples, sizeof(double), compare_doubles);
	clients = Max(in_use[samples * 98 / 100], 1);
	workload->with_clients = Min(workload->with_clients, Max(clients - workload->active, 0));
}

static Workload
unknown_because(const char *reason)
{
	return (Workload){.why_unknown = reason};
}

/* Watch the server in the working directory for options->seconds. */
Workload
workload_sample(const Options *options)
{
	const int samples = Min(options->seconds * SAMPLES_PER_SECOND, MAX_SAMPLES);
	const char **statements = palloc0((samples + 5) * sizeof(char *));
	const char *database;
	Workload workload = {0};
	StringInfoData rows;
	double cpu_seconds;
	double began;

	if (cluster_server_pid() == 0)
		return unknown_because("The server is not running.  " RUN_UNDER_LOAD);
	database = query_connect(options);
	if (database == NULL || !query_run(options, database, obstacle_query, &rows))
		return unknown_because("The server could not be queried.  " QUERY_CONNECT_HINT);
	if (rows.data[0] != '\0')
		return unknown_because(rows.data);

	statements[0] = "SET statement_timeout = 0";
	statements[1] = psprintf(SAMPLE_QUERY, (double) options->seconds / samples);
	statements[2] = statements[samples + 3] = counters_query;
	for (int i = 0; i < samples; i++)
		statements[3 + i] = "EXECUTE sample";

	began = measure_now();
	cpu_seconds = read_cpu_seconds(&workload.cpus);
	if (!query_run_all(options, database, statements, &rows))
		return unknown_because(
			"A query of pg_stat_activity failed.  See the server's log, and run this again.");
	workload.busy_cpus = (read_cpu_seconds(&workload.cpus) - cpu_seconds) / (measure_now() - began);
	workload.busy_cpus = Min(workload.busy_cpus, workload.cpus);
	add_up_rows(&workload, rows.data, samples);

	if (workload.active * samples < MIN_SIGHTINGS)
		return unknown_because("The server has little or no load.  " RUN_UNDER_LOAD);
	return workload;
}
