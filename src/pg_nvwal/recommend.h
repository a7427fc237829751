/*-------------------------------------------------------------------------
 *
 * recommend.h
 *	  What the advise command has found out, and how that is printed.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_RECOMMEND_H
#define NVWAL_RECOMMEND_H

#include "pg_nvwal/forecast.h"
#include "ring/medium.h"

/* A gain below this is not worth an extension. */
#define WORTHWHILE_GAIN 1.2

/* A place and a medium for the ring, or stock PostgreSQL. */
typedef struct Choice
{
	const Medium *medium; /* NULL for stock */
	const char *directory;
	bool needs_hook;	   /* the medium needs the hook, and this server lacks it */
	double commit_seconds; /* of one small commit by itself */

	/* Gains that follow from the devices alone */
	double gain_loop;	 /* one client that only commits */
	double gain_inserts; /* eight that insert a row at a time */
	double gain_mix;	 /* eight of pgbench */

	/* For the workload that was sampled, or else for pgbench */
	Gain gain;
	double gain_with_hook; /* gain.throughput if the server had the hook */
	double gain_moved_wal; /* of stock with pg_wal in this directory; 0 if that is no option */
} Choice;

typedef struct Advice
{
	Workload workload;
	bool has_hook;
	bool waits_for_standby; /* commits wait for a synchronous standby */
	Choice *choices;		/* stock is the first */
	int count;
} Advice;

extern void recommend_print(const Advice *advice, bool json);

#endif
