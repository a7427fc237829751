/*-------------------------------------------------------------------------
 *
 * preflight.h
 *	  Find out what a start would make of a cluster's settings.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_PREFLIGHT_H
#define NVWAL_PREFLIGHT_H

#include "pg_nvwal/options.h"

/* Flags for preflight_run(). */
#define PREFLIGHT_PROBE_DEVICE 0x01 /* write to the ring's directory, to learn its medium */
#define PREFLIGHT_READ_HBA 0x02

/*
 * A problem that stops the start, or a warning that the server would start without its ring or
 * without one of its settings.
 */
typedef struct Finding
{
	bool stops_start;
	const char *message;
	const char *detail; /* ends with where the settings are set; may be "" */
	const char *hint;	/* may be "" */
	struct Finding *next;
} Finding;

typedef struct Preflight
{
	const char *not_checked; /* a sentence on why nothing is known, or NULL */
	const Finding *refusal;	 /* the first finding that stops the start, or NULL */
	Finding *findings;
	bool preloads_nvwal;
	bool lacks_hook; /* known only if preloads_nvwal is true */
} Preflight;

extern Preflight preflight_run(const Options *options, int flags);

#endif
