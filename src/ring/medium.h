/*-------------------------------------------------------------------------
 *
 * medium.h
 *	  The table of media.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_MEDIUM_H
#define NVWAL_MEDIUM_H

#include "ring/filesystem.h"
#include "ring/writer.h"

/*
 * Who may see WAL that is only in the ring, as far as the medium is concerned.
 * commit/visibility.c restricts that further.  For one, it lets no logical walsender see such WAL.
 */
typedef enum Audience
{
	AUDIENCE_NOBODY,   /* readers wait for a drain; a standby does not use such a ring */
	AUDIENCE_STANDBYS, /* physical standbys; sessions too, once synchronous standbys have it */
	AUDIENCE_ALL,	   /* physical standbys, and sessions that ask for the flush position */
} Audience;

/* What it means if the ring is missing after a crash. */
typedef enum Loss
{
	LOSS_IS_FAULT,	  /* commits that were promised are gone */
	LOSS_IS_EXPECTED, /* any reboot takes the ring away, and the server goes on by itself */
} Loss;

#define MAX_WRITERS 2

/* One value of nvwal.medium.  "survives" tells the user which faults a commit survives on it. */
typedef struct Medium
{
	const char *name;
	const char *survives;
	Audience audience;
	Loss loss;
	bool takes_two_phase;		 /* may two-phase commits use the ring? */
	int filesystems;			 /* the Filesystem bits that it accepts */
	const char *filesystem_hint; /* the hint if the directory is on another kind */
	const char *warning;		 /* logged before each ring is made, or NULL */
	const char *warning_hint;
	Store store;
	const RingWriter *writers[MAX_WRITERS]; /* the default first */
} Medium;

/* Markers store a medium as its index in this table. */
extern const Medium media[];
extern const uint32 media_count;

/* Is a commit safe only once a synchronous standby has it too? */
static inline bool
medium_needs_standby(const Medium *medium)
{
	return medium->audience == AUDIENCE_STANDBYS;
}

extern const Medium *medium_for(Filesystem kind);

#endif
