/*
 * What the two cache flushes of a commit cost with nothing around them: first its
 * WAL, then the ring's "end".  The memory is DRAM, so this is emulated persistent
 * memory.  Rounds with and without the flushes take turns.
 */
#include <libpmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COMMIT_BYTES 104 /* of the benchmark's commit loop */
#define COMMITS 500000
#define ROUNDS 15

static char wal[(size_t) COMMITS * COMMIT_BYTES];
static _Alignas(64) volatile uint64_t end;

static double
nanoseconds_per_commit(int flush)
{
	struct timespec from;
	struct timespec to;

	clock_gettime(CLOCK_MONOTONIC, &from);
	for (size_t at = 0; at < sizeof(wal); at += COMMIT_BYTES)
	{
		memset(wal + at, (int) at, COMMIT_BYTES);
		if (flush)
			pmem_persist(wal + at, COMMIT_BYTES);
		end = at;
		if (flush)
			pmem_persist((void *) &end, sizeof(end));
	}
	clock_gettime(CLOCK_MONOTONIC, &to);
	return ((double) (to.tv_sec - from.tv_sec) * 1e9 + (double) (to.tv_nsec - from.tv_nsec)) /
		   COMMITS;
}

static int
compare(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

int
main(void)
{
	double costs[ROUNDS];

	for (int i = 0; i < ROUNDS; i++)
		costs[i] = nanoseconds_per_commit(1) - nanoseconds_per_commit(0);
	qsort(costs, ROUNDS, sizeof(double), compare);
	printf("The two flushes of a commit take %.0f ns on emulated persistent memory (median of %d).\n",
		   costs[ROUNDS / 2], ROUNDS);
	return 0;
}
