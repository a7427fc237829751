/*-------------------------------------------------------------------------
 *
 * forecast.c
 *	  Forecast how much faster a workload runs if its commits wait for another device.
 *
 * This is arithmetic only.  Each session goes round a cycle: it uses a CPU, for which it may have
 * to queue, it waits for its commit, and it waits for other things, such as its client.  The
 * samples give the length of each part.  The forecast shortens the wait for the commit, and works
 * out how fast the cycle then goes round.  So it finds little gain if the CPUs are nearly full
 * already.
 *
 * A session that waits for a lock is waiting for another session to finish its transaction and to
 * commit.  So those waits shrink in step with the time for which a lock is held.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "pg_nvwal/forecast.h"

/*
 * A contended lock is assumed to be held for this fraction of a transaction's work, and then for
 * the whole of its commit.
 */
#define LOCKED_WORK (1.0 / 3)

/* Enough steps for each search below to settle. */
#define STEPS 30

/* Some sessions that share some CPUs, and the seconds that one transaction spends on each part. */
typedef struct Cycle
{
	double sessions; /* at least 1 */
	double cpus;
	double cpu;	  /* seconds on a CPU, without the queue for it */
	double delay; /* seconds in which no CPU is needed */

	/* A transaction also waits for locks, this many times as long as it holds one. */
	double lock_queue;
	double locked_work; /* seconds for which a lock is held before the commit */
} Cycle;

/*
 * The commits a second of a cycle, if it had this whole number of sessions.  This is the "machine
 * repairman" model of queueing theory.  "weight" is the relative probability that exactly n
 * sessions want a CPU, and "busy" ends as the mean number of CPUs in use.
 */
static double
rate_of_whole(Cycle cycle, int sessions)
{
	double weight = 1;
	double total = 1;
	double busy = 0;

	for (int n = 1; n <= sessions; n++)
	{
		weight *= (sessions - n + 1) * cycle.cpu / (Max(cycle.delay, 1e-9) * Min(n, cycle.cpus));
		total += weight;
		busy += weight * Min(n, cycle.cpus);

		/* Keep the sums from overflowing. */
		weight /= total;
		busy /= total;
		total = 1;
	}
	return busy / cycle.cpu;
}

/* The commits a second of a cycle.  For a fractional number of sessions, interpolate. */
static double
rate_of(Cycle cycle)
{
	const int whole = (int) cycle.sessions;
	const double fraction = cycle.sessions - whole;

	return (1 - fraction) * rate_of_whole(cycle, whole) +
		   fraction * rate_of_whole(cycle, whole + 1);
}

/* The CPU seconds that each commit spends on writes.  At a high rate, commits share them. */
static double
write_cpu_at_rate(CommitCost cost, double rate)
{
	return cost.max_writes == 0 ? 0 :
								  cost.write_cpu / hypot(1, rate * cost.alone / cost.max_writes);
}

/* The mean wait for a device, which the other sessions keep busy for part of the time. */
static double
wait_at_rate(CommitCost cost, double rate, double sessions)
{
	const double busy = Min(1, rate * cost.alone * (sessions - 1) / sessions);

	return cost.alone + busy * (cost.queued - cost.alone);
}

/*
 * The whole wait of a commit: for the device, and then for the synchronous standby if there is one.
 * The standby's device is assumed to be as fast as ours.
 */
static double
whole_wait_at_rate(CommitCost cost, double rate, double sessions)
{
	const double wait = wait_at_rate(cost, rate, sessions);

	return cost.ack_delay > 0 ? 2 * wait + cost.ack_delay : wait;
}

/*
 * The commits a second after adding "cost" to "rest", which is a cycle without its commit.  The
 * wait for the device and the rate depend on each other, so iterate until they settle.
 */
static double
rate_with_commits(Cycle rest, CommitCost cost)
{
	double rate = rate_of(rest);

	for (int i = 0; i < STEPS; i++)
	{
		Cycle cycle = rest;
		const double wait = whole_wait_at_rate(cost, rate, rest.sessions);
		const double write_cpu = write_cpu_at_rate(cost, rate);

		/* The time that was measured for a write includes about half of its CPU. */
		cycle.cpu += write_cpu;
		cycle.delay += Max(wait - write_cpu / 2, 0) + rest.lock_queue * (rest.locked_work + wait);
		rate = sqrt(rate * rate_of(cycle));
	}
	return rate;
}

/* Find by bisection the value of cycle.delay at which the cycle has this rate. */
static double
delay_for_rate(Cycle cycle, double rate)
{
	double low = 0;
	double high = cycle.sessions / rate;

	for (int i = 0; i < STEPS; i++)
	{
		cycle.delay = (low + high) / 2;
		if (rate_of(cycle) > rate)
			low = cycle.delay;
		else
			high = cycle.delay;
	}
	return cycle.delay;
}

/*
 * The gain of a sampled workload.  "wal_bandwidth" is the most bytes a second that can be written
 * to pg_wal.  It limits the gain, since all WAL still has to go there.
 */
Gain
forecast_workload(const Workload *workload, CommitCost present, CommitCost planned,
				  double wal_bandwidth)
{
	const double rate = workload->commits_per_second;
	const double waiting = workload->committing + workload->replicating;
	const double unblocked = workload->active - workload->blocked;
	const double sessions = workload->active + workload->with_clients;
	const double working = unblocked - waiting + workload->with_clients;
	Cycle cycle = {.sessions = Max(sessions, 1)};
	double own_cpus;
	double other_cpus;
	double model_rate;
	double wait;
	Gain gain;

	if (rate <= 0 || waiting <= 0)
		return (Gain){1, 1};

	/*
	 * Divide the busy CPUs between the sessions and other processes.  A session and its client use
	 * at most one CPU, and none while waiting for a commit or a lock, so any use beyond that
	 * belongs to others.  The sessions can have the CPUs that the others leave, or their fair share
	 * if that is more.
	 */
	own_cpus = Max(Min(workload->busy_cpus, working), 0.01);
	other_cpus = Max(workload->busy_cpus - own_cpus, 0);
	cycle.cpus = Max(workload->cpus - other_cpus,
					 workload->cpus * cycle.sessions / (cycle.sessions + other_cpus));
	cycle.cpu = own_cpus / rate;

	/*
	 * If fewer than one session was busy on average, model one session that is always busy.  Its
	 * rate is higher in proportion.
	 */
	model_rate = rate * cycle.sessions / sessions;

	/* Take today's commits and lock waits out of the cycle.  rate_with_commits() adds new ones. */
	cycle.delay = Max(delay_for_rate(cycle, model_rate) - (waiting + workload->blocked) / rate, 0);
	cycle.locked_work = LOCKED_WORK * working / rate;
	cycle.lock_queue = workload->blocked / (LOCKED_WORK * working + waiting);
	cycle.cpu = Max(cycle.cpu - write_cpu_at_rate(present, rate), cycle.cpu / 4);

	gain.throughput = rate_with_commits(cycle, planned) / model_rate;
	if (workload->wal_bytes_per_second > 0)
		gain.throughput = Min(gain.throughput,
							  Max(1, wal_bandwidth / workload->wal_bytes_per_second));

	wait = whole_wait_at_rate(planned, rate, cycle.sessions);
	gain.response = workload->active /
					(unblocked - waiting +
					 rate * (wait + cycle.lock_queue * (cycle.locked_work + wait)));
	return gain;
}

/* The gain of clients that need this much CPU for each commit, and wait for nothing else. */
double
forecast_typical(CommitCost present, CommitCost planned, int clients, double cpu_seconds,
				 double cpus)
{
	const Cycle cycle = {.sessions = clients, .cpus = cpus, .cpu = cpu_seconds};

	return rate_with_commits(cycle, planned) / rate_with_commits(cycle, present);
}
